"""Filtered decoding: temperature, top-k, top-p and min-p."""

import functools
import math
import warnings
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxfix._arguments import (
    MAX_CLASSES,
    as_operand,
    as_weights,
    default_int,
    readable,
    static_flag,
)
from jaxfix._backend import Filter, host
from jaxfix._errors import explained
from jaxfix._faults import checked
from jaxfix._keys import Key, as_key, seed_operands
from jaxfix._multinomial import distribution_workspace, draws_and_faults
from jaxfix._primitive import Aval, Kernel, Result, Workspace

_OP = "sample_logits"

_FILTERS = {"top_k": Filter.TOP_K, "top_p": Filter.TOP_P, "min_p": Filter.MIN_P}

# Known by identity. Left out, it needs no transfer; a 1.0 that is passed must not recompile.
DEFAULT_TEMPERATURE = float("1")


@overload
def sample_logits(
    key: Key,
    logits: ArrayLike,
    *,
    temperature: ArrayLike = ...,
    top_k: ArrayLike | None = ...,
    top_p: ArrayLike | None = ...,
    min_p: ArrayLike | None = ...,
    return_logprob: Literal[False] = ...,
    check: bool | None = ...,
) -> Array: ...


@overload
def sample_logits(
    key: Key,
    logits: ArrayLike,
    *,
    temperature: ArrayLike = ...,
    top_k: ArrayLike | None = ...,
    top_p: ArrayLike | None = ...,
    min_p: ArrayLike | None = ...,
    return_logprob: Literal[True],
    check: bool | None = ...,
) -> tuple[Array, Array]: ...


@overload
def sample_logits(
    key: Key,
    logits: ArrayLike,
    *,
    temperature: ArrayLike = ...,
    top_k: ArrayLike | None = ...,
    top_p: ArrayLike | None = ...,
    min_p: ArrayLike | None = ...,
    return_logprob: bool,
    check: bool | None = ...,
) -> Array | tuple[Array, Array]: ...


def sample_logits(
    key: Key,
    logits: ArrayLike,
    *,
    temperature: ArrayLike = DEFAULT_TEMPERATURE,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    return_logprob: bool = False,
    check: bool | None = None,
) -> Array | tuple[Array, Array]:
    """Draws one token for each row of logits, after filtering, with no sort of the vocabulary.

    Each setting is a scalar or one value for each row, and may be traced. They apply in the order
    below. Tied logits are kept or cut together, and the largest always survives.
    Settings broadcast against the rows, so one of shape `[rows, 1]` gives `[rows, rows]` tokens,
    with a `UserWarning`.

    Args:
      key: A key, or a batch of keys that broadcasts against the rows. Rows under one key are
        independent. Under `vmap`, an unmapped key gives every row the same random numbers.
      logits: `[..., classes]`, of any real dtype. -inf excludes a class.
      temperature: Divides the logits. 0 gives the argmax, the first on ties.
      top_k: Keeps a class if fewer than this many are strictly larger. 0 or less turns it off.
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
    logits = as_weights(_OP, "logits", logits, 1, log=True)
    return_logprob = static_flag(_OP, "return_logprob", return_logprob)
    settings = {
        "temperature": _setting("temperature", temperature, math.inf),
        "top_k": _setting("top_k", top_k, math.inf),
        "top_p": _setting("top_p", top_p, 1),
        "min_p": _setting("min_p", min_p, 1),
    }
    _warn_if_rows_are_crossed(settings, np.shape(logits)[:-1])
    key = as_key(_OP, key)
    filters = _filters(settings, np.shape(logits)[-1], key, logits)
    tokens, faults, logprobs = _sample(key, logits, settings, filters, return_logprob)
    return checked(_OP, (tokens, logprobs) if return_logprob else tokens, faults, check, log=True)


def _setting(name: str, value: Any, largest: float) -> Any:
    """Checks the dtype, and the value of a scalar on the host. NumPy rounds whatever is there."""
    if value is None or value is DEFAULT_TEMPERATURE:
        return None
    value = as_operand(_OP, name, value)
    integral = name == "top_k"
    kinds = (jnp.integer,) if integral else (jnp.integer, jnp.floating)
    if not any(jnp.issubdtype(getattr(value, "dtype", type(value)), kind) for kind in kinds):
        found = f"dtype {value.dtype}" if hasattr(value, "dtype") else repr(value)
        raise TypeError(f"{_OP} needs {'an integer' if integral else 'a real'} {name}, got {found}")
    if isinstance(value, Array):
        return value
    if isinstance(value, int) and integral:
        return np.int32(min(max(value, 0), MAX_CLASSES))
    with explained(f"{_OP} needs a {name} that a float holds:"), np.errstate(over="ignore"):
        exact = np.asarray(value, np.float64)
        rounded = exact.clip(0, MAX_CLASSES).astype(np.int32) if integral else np.float32(exact)
    if not isinstance(value, np.ndarray) and not 0 <= rounded <= largest:
        raise ValueError(f"{_OP} needs {name} from 0 to {largest}, got {value}")
    return rounded


def _warn_if_rows_are_crossed(settings: dict[str, Any], rows: tuple[int, ...]) -> None:
    """A setting with one value a row, on other axes than the rows', is most likely a slip."""
    count = math.prod(rows)
    for name, value in settings.items():
        if value is None or value.shape in ((), rows) or value.size != count:
            continue
        try:
            crossed = lax.broadcast_shapes(rows, value.shape)
        except (TypeError, ValueError):
            continue
        if math.prod(crossed) != count:
            warnings.warn(
                f"{_OP} got {name} of shape {value.shape} for rows of shape {rows}, so every row "
                f"meets every value and the result has shape {crossed}. For one value a row, pass "
                f"{name}.reshape({rows}). To cross them, broadcast {name} to {crossed}.",
                stacklevel=3,
            )


def _filters(settings: dict[str, Any], classes: int, *operands: Any) -> int:
    """What is known of the filters while tracing. It spares kernels, and changes no draw."""
    bits = sum(bit.value for name, bit in _FILTERS.items() if settings[name] is not None)
    # In an eager call, a constant is no promise: the next may differ, and must not recompile.
    k, traced = settings["top_k"], any(isinstance(x, jax.core.Tracer) for x in operands)
    constant = k is not None and not isinstance(k, Array)
    if traced and constant and np.all((k > 0) & (k < classes)):
        bits |= Filter.ALWAYS_TOP_K.value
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
            f"{_OP} cannot broadcast its settings ({shapes}) against rows {logits.shape[:-1]}. "
            "Pass a scalar, or one value for each row."
        ) from None
    off = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
    operands = [_as_kernel_setting(jnp.asarray(given.get(name, off[name])), name) for name in off]
    tokens, faults, *logprobs = _SAMPLE_LOGITS(
        *seed_operands(_OP, key, rows),
        readable(logits, log=True),
        *operands,
        draws=1,
        dtype=default_int(),
        filters=filters,
        logprob=logprob,
    )
    return tokens[..., 0], faults, logprobs[0][..., 0] if logprob else None


def _as_kernel_setting(value: Array, name: str) -> Array:
    if name != "top_k":
        return lax.stop_gradient(value).astype(np.float32)[..., None]
    if not np.can_cast(value.dtype, np.int32):
        value = jnp.clip(value, 0, MAX_CLASSES)
    return value.astype(np.int32)[..., None]


def _results(*avals: Aval, logprob: bool, **params: Any) -> list[Result]:
    return [*draws_and_faults(*avals, **params), Result(1, np.float32, written=logprob)]


def _workspaces(*avals: Aval, filters: int, **params: Any) -> list[Workspace]:
    trials = Workspace(host.sample_logits_row_workspace(avals[2].shape[-1], filters))
    return [*distribution_workspace(*avals, filters=filters, **params), trials]


_SAMPLE_LOGITS = Kernel(_OP, _results, _workspaces, ["filters", "logprob"])
