"""Particle resampling."""

import functools
from collections.abc import Hashable
from typing import Literal, SupportsIndex, overload

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxfix._backend import Fault, Method
from jaxfix._common.arguments import MAX_CLASSES, static_flag, static_size
from jaxfix._common.dtypes import default_int
from jaxfix._common.keys import Key, as_key, seed_operands
from jaxfix._common.narrowing import would_wrap
from jaxfix._jax import Kernel, one_dispatch
from jaxfix._plain.draws import multinomial
from jaxfix._sampling.draws import no_draws
from jaxfix._sampling.faults import checked
from jaxfix._sampling.particle_weights import particle_weights
from jaxfix._sampling.weights import as_weights, moved_rows, readable, require_weights

Scheme = Literal["systematic", "stratified", "residual", "multinomial"]

_METHODS = {method.name.lower(): method.value for method in Method if method != Method.INDEPENDENT}
_CAUSES = {
    Fault.NEGATIVE.value: "has a negative weight. For log-weights, pass log=True. If rounding made "
    "it so, pass jnp.maximum(weights, 0)"
}


@overload
def resample(
    key: Key,
    weights: ArrayLike,
    num_samples: SupportsIndex | None = ...,
    *,
    method: Scheme = ...,
    log: bool = ...,
    return_weights: Literal[False] = ...,
    check: bool | None = ...,
) -> Array: ...


@overload
def resample(
    key: Key,
    weights: ArrayLike,
    num_samples: SupportsIndex | None = ...,
    *,
    method: Scheme = ...,
    log: bool = ...,
    return_weights: Literal[True],
    check: bool | None = ...,
) -> tuple[Array, Array]: ...


@overload
def resample(
    key: Key,
    weights: ArrayLike,
    num_samples: SupportsIndex | None = ...,
    *,
    method: Scheme = ...,
    log: bool = ...,
    return_weights: bool,
    check: bool | None = ...,
) -> Array | tuple[Array, Array]: ...


@one_dispatch("num_samples")
def resample(
    key: Key,
    weights: ArrayLike,
    num_samples: SupportsIndex | None = None,
    *,
    method: Scheme = "systematic",
    log: bool = False,
    return_weights: bool = False,
    check: bool | None = None,
) -> Array | tuple[Array, Array]:
    """Draws sorted ancestor indices for a particle filter. A dead particle is never revived.

    Args:
      key: A key, or a batch of keys that broadcasts against the rows. Rows under one key are
        independent. Under `vmap`, an unmapped key gives every row the same random numbers.
      weights: `[..., particles]`, of any real dtype. They need not be normalised.
      num_samples: The ancestors for each row; by default, one for each particle. Static.
      method: `"systematic"`, `"stratified"`, `"residual"` or `"multinomial"`. All are unbiased.
      log: Whether `weights` are log-weights, in which -inf is a dead particle.
      return_weights: Also return the drawn particles' weights, as logarithms if `log`. Each is the
        row's total over `num_samples`, and its logarithm has the derivative of its ancestor's. A
        filter that carries them has a likelihood whose gradient is consistent.
      check: As in `multinomial`. Returned weights report a bad row themselves, so by default
        compiled code then does not raise: they are 0 for an empty row and NaN for any other.

    Returns:
      `[..., num_samples]` indices in rising order, of JAX's default integer type, or
      `(indices, weights)`. Those weights are float32, or float64 for float64. Their total is within
      2**-16 relative in either.

    >>> print(jaxfix.resample(jax.random.key(0), jnp.array([1.0, 0.0, 3.0, 0.0])))
    [0 2 2 2]
    """
    op = "resample"
    if not isinstance(method, str) or method not in _METHODS:
        error = ValueError if isinstance(method, Hashable) else TypeError
        raise error(f"{op} needs method to be one of {list(_METHODS)}, got {method!r}")
    asked = 0 if num_samples is None else static_size(op, "num_samples", num_samples, MAX_CLASSES)
    log = static_flag(op, "log", log)
    weighed = static_flag(op, "return_weights", return_weights)
    given, tops = require_weights(op, "weights", weights, asked), None
    if weighed and isinstance(given, np.ndarray):
        given, tops = _with_totals_kept(given, log)
    given = given if weighed else as_weights(op, "weights", given, asked, log=log)
    draws = given.shape[-1] if num_samples is None else asked
    indices, faults = _resample(as_key(op, key), given, draws, _METHODS[method], log)
    if not weighed:
        return checked(op, indices, faults, check, log=log, causes=_CAUSES)
    results = indices, particle_weights(given, indices, tops, log)
    return checked(op, results, faults, check, log=log, in_band=True, causes=_CAUSES)


def _with_totals_kept(weights: np.ndarray, log: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """NumPy's weights as JAX can hold them, and what was taken off each row of log-weights."""
    if weights.dtype.kind in "iu" and not would_wrap(weights):
        return weights, None
    moved, tops = moved_rows(weights, log)
    if tops is None:
        return moved.astype(np.float32) if would_wrap(moved) else moved, None
    if not log or abs(tops).max() > np.finfo(np.float32).max:
        raise ValueError(
            "resample cannot return weights so far outside float32's range. Set jax_enable_x64, or "
            "pass logarithms that it holds, with log=True."
        )
    return moved, tops.astype(np.float32)


@functools.partial(jax.jit, static_argnames=("draws", "method", "log"), inline=True)
def _resample(key: Array, weights: Array, draws: int, method: int, log: bool) -> tuple[Array, ...]:
    operands = seed_operands("resample", key, weights.shape[:-1])
    operands["weights"] = readable(weights, log=log)
    if draws == 0:
        return no_draws(operands, default_int())
    return tuple(_RESAMPLE(**operands, draws=draws, dtype=default_int(), log=log, method=method))


_RESAMPLE = Kernel("resample", multinomial)
