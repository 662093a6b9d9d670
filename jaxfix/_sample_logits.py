"""Filtered decoding: temperature, top-k, top-p and min-p."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxfix._arguments import MAX_CLASSES, as_operand, as_weights, default_int, readable
from jaxfix._backend import host
from jaxfix._faults import checked
from jaxfix._keys import as_key, seed_operands
from jaxfix._multinomial import distribution_workspace, draws_and_faults
from jaxfix._primitive import Aval, Kernel, Result, Workspace

_OP = "sample_logits"

# The bits of Filter in core/calls.h.
_FILTERS = {"top_k": 1, "top_p": 2, "min_p": 4}
_ALWAYS_TOP_K = 8


def sample_logits(
    key: Array,
    logits: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    return_logprob: bool = False,
    check: bool | None = None,
) -> Any:
    """Draws one token for each row of logits, after filtering, with no sort of the vocabulary.

    Each setting is a scalar or one value for each row, and may be traced. They apply in the order
    below. Tied logits are kept or cut together, and the largest always survives.

    Args:
      key: A key, or a batch of keys that broadcasts against the rows. Rows under one key are
        independent. Under `vmap`, an unmapped key gives every row the same random numbers.
      logits: `[..., classes]`, of any real dtype. -inf excludes a class.
      temperature: Divides the logits. 0 gives the argmax, the first on ties.
      top_k: Keeps a class if fewer than this many are strictly larger. 0 turns it off.
      top_p: Keeps a class if the strictly larger survivors hold less than this share of the
        surviving mass. 1 turns it off.
      min_p: Keeps a class whose probability is at least this times the largest. 0 turns it off.
      return_logprob: Also return the float32 log-probability of the token, after filtering. It
        carries no gradient.
      check: As in `multinomial`. A setting out of range makes its row bad.

    Returns:
      `[...]` tokens of JAX's default integer type, or `(tokens, logprobs)`.

    A bad row gives -1 and NaN under `jit`, and -1 used as an index selects the last element.

    >>> logits = jnp.array([[1.0, 5.0, 3.0], [4.0, 0.0, 0.0]])
    >>> print(jaxfix.sample_logits(jax.random.key(0), logits, top_p=0.5))
    [1 0]
    """
    logits = as_weights(_OP, "logits", logits, 1)
    settings = {
        "temperature": _setting("temperature", temperature, math.inf),
        "top_k": _setting("top_k", top_k, math.inf),
        "top_p": _setting("top_p", top_p, 1),
        "min_p": _setting("min_p", min_p, 1),
    }
    key = as_key(_OP, key)
    filters = _filters(settings, np.shape(logits)[-1], key, logits)
    tokens, faults, logprobs = _sample(key, logits, settings, filters, bool(return_logprob))
    return checked(_OP, (tokens, logprobs) if return_logprob else tokens, faults, check, log=True)


def _setting(name: str, value: Any, largest: float) -> Any:
    """Checks the dtype, and a Python scalar's value. NumPy rounds whatever is on the host."""
    if value is None:
        return None
    value = as_operand(_OP, name, value)
    integral = name == "top_k"
    kinds = (jnp.integer,) if integral else (jnp.integer, jnp.floating)
    if not any(jnp.issubdtype(getattr(value, "dtype", type(value)), kind) for kind in kinds):
        raise TypeError(
            f"{_OP} needs {'an integer' if integral else 'a real'} {name}, got {value!r}"
        )
    if isinstance(value, Array):
        return value
    exact = np.asarray(value, np.float64)
    with np.errstate(over="ignore"):
        rounded = exact.clip(-1, MAX_CLASSES).astype(np.int32) if integral else np.float32(exact)
    if type(value) in (int, float) and not 0 <= rounded <= largest:
        raise ValueError(f"{_OP} needs {name} from 0 to {largest}, got {value}")
    return rounded


def _filters(settings: dict[str, Any], classes: int, *operands: Any) -> int:
    """What is known of the filters while tracing. It spares kernels, and changes no draw."""
    bits = sum(bit for name, bit in _FILTERS.items() if settings[name] is not None)
    # In an eager call, a constant is no promise: the next may differ, and must not recompile.
    k, traced = settings["top_k"], any(isinstance(x, jax.core.Tracer) for x in operands)
    constant = k is not None and not isinstance(k, Array)
    if traced and constant and np.all((k > 0) & (k < classes)):
        bits |= _ALWAYS_TOP_K
    return bits


@functools.partial(jax.jit, static_argnames=("filters", "logprob"), inline=True)
def _sample(
    key: Array, logits: Array, settings: dict[str, Array | None], filters: int, logprob: bool
) -> tuple[Array, Array, Array | None]:
    given = {name: value for name, value in settings.items() if value is not None}
    try:
        rows = lax.broadcast_shapes(logits.shape[:-1], *(x.shape for x in given.values()))
    except (TypeError, ValueError):
        shapes = ", ".join(f"{name} {x.shape}" for name, x in given.items())
        raise ValueError(
            f"{_OP} cannot broadcast its settings ({shapes}) against rows {logits.shape[:-1]}"
        ) from None
    off = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
    operands = [_as_kernel_setting(jnp.asarray(given.get(name, off[name])), name) for name in off]
    tokens, faults, logprobs = _SAMPLE_LOGITS(
        *seed_operands(_OP, key, rows),
        readable(logits, log=True),
        *operands,
        draws=1,
        dtype=default_int(),
        filters=filters,
        logprob=logprob,
    )
    return tokens[..., 0], faults, logprobs[..., 0] if logprob else None


def _as_kernel_setting(value: Array, name: str) -> Array:
    if name != "top_k":
        return lax.stop_gradient(value).astype(np.float32)[..., None]
    if not np.can_cast(value.dtype, np.int32):
        value = jnp.clip(value, max(-1, jnp.iinfo(value.dtype).min), MAX_CLASSES)
    return value.astype(np.int32)[..., None]


def _results(*avals: Aval, **params: Any) -> list[Result]:
    return [*draws_and_faults(*avals, **params), Result(1, np.float32)]


def _workspaces(*avals: Aval, filters: int, **params: Any) -> list[Workspace]:
    trials = Workspace(host.sample_logits_row_workspace(avals[2].shape[-1], filters))
    return [*distribution_workspace(*avals, filters=filters, **params), trials]


_SAMPLE_LOGITS = Kernel(_OP, _results, _workspaces, ["filters", "logprob"])
