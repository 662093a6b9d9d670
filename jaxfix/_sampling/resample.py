"""Particle resampling."""

import functools
from collections.abc import Hashable
from typing import Any, Literal, SupportsIndex

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxfix._backend import Method, host
from jaxfix._common.arguments import MAX_CLASSES, static_flag, static_size
from jaxfix._common.dtypes import default_int
from jaxfix._common.keys import SEED, Key, as_key, seed_operands
from jaxfix._jax import Kernel, Operands, Workspace
from jaxfix._plain.draws import multinomial
from jaxfix._sampling.draws import distribution_workspace, draws_and_faults, no_draws
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import as_weights, readable

_METHODS = {method.name.lower(): method.value for method in Method if method != Method.INDEPENDENT}


def resample(
    key: Key,
    weights: ArrayLike,
    num_samples: SupportsIndex | None = None,
    *,
    method: Literal["systematic", "stratified", "residual", "multinomial"] = "systematic",
    log: bool = False,
    check: bool | None = None,
) -> Array:
    """Draws sorted ancestor indices for a particle filter. A dead particle is never revived.

    Args:
      key: A key, or a batch of keys that broadcasts against the rows. Rows under one key are
        independent. Under `vmap`, an unmapped key gives every row the same random numbers.
      weights: `[..., particles]`, of any real dtype. They need not be normalised.
      num_samples: The ancestors for each row; by default, one for each particle. Static.
      method: `"systematic"`, `"stratified"`, `"residual"` or `"multinomial"`. All are unbiased.
      log: Whether `weights` are log-weights, in which -inf is a dead particle.
      check: As in `multinomial`.

    Returns:
      `[..., num_samples]` indices in rising order, of JAX's default integer type.

    Under `jit` or `lax.scan`, a row whose particles are all dead gives -1, and -1 used as an index
    selects the last particle. Pass `check=True` to raise instead.

    >>> print(jaxfix.resample(jax.random.key(0), jnp.array([1.0, 0.0, 3.0, 0.0])))
    [0 2 2 2]
    """
    op = "resample"
    if not isinstance(method, str) or method not in _METHODS:
        error = ValueError if isinstance(method, Hashable) else TypeError
        raise error(f"{op} needs method to be one of {list(_METHODS)}, got {method!r}")
    asked = 0 if num_samples is None else static_size(op, "num_samples", num_samples, MAX_CLASSES)
    log = static_flag(op, "log", log)
    weights = as_weights(op, "weights", weights, asked, log=log)
    draws = np.shape(weights)[-1] if num_samples is None else asked
    indices, faults = _resample(as_key(op, key), weights, draws, _METHODS[method], log)
    return checked(op, indices, faults, check, log=log)


@functools.partial(jax.jit, static_argnames=("draws", "method", "log"), inline=True)
def _resample(key: Array, weights: Array, draws: int, method: int, log: bool) -> tuple[Array, ...]:
    operands = seed_operands("resample", key, weights.shape[:-1])
    operands["weights"] = readable(weights, log=log)
    if draws == 0:
        return no_draws(operands, default_int())
    kernel = _RESIDUAL if method == Method.RESIDUAL.value else _RESAMPLE
    return tuple(kernel(**operands, draws=draws, dtype=default_int(), log=log, method=method))


def _workspaces(operands: Operands, *, draws: int, method: int, **_: Any) -> list[Workspace]:
    (classes,) = operands.core("weights")
    return [
        distribution_workspace(operands, classes, draws, method=method),
        Workspace(host.resample_row_workspace(draws, method)),
    ]


def _residual_workspaces(
    operands: Operands, *, draws: int, method: int, **_: Any
) -> list[Workspace]:
    return [
        Workspace(host.resample_residual_workspace(*operands.core("weights")), ["weights"]),
        Workspace(host.resample_row_workspace(draws, method)),
    ]


_kernel = functools.partial(
    Kernel, operands=SEED | {"weights": 1}, results=draws_and_faults, plain=multinomial
)
_RESAMPLE = _kernel("resample", workspaces=_workspaces, attributes=["log", "method"])
_RESIDUAL = _kernel("resample_residual", workspaces=_residual_workspaces, attributes=["log"])
