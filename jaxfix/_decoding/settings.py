"""The temperature and the filters, as arguments and as the kernels read them."""

import functools
import math
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._backend import Filter
from jaxfix._common.arguments import MAX_CLASSES, as_operand, one_of
from jaxfix._common.errors import explained
from jaxfix._common.narrowing import narrowed
from jaxfix._decoding import masks
from jaxfix._decoding.tokens import as_tokens, token_operand
from jaxfix._jax import is_traced
from jaxfix._sampling.weights import as_weights, require_weights

# Those that a call was given, by name. `mask` and `among` have one more axis than their rows.
Settings = dict[str, Any]

Ties = Literal["keep", "first"]

# Known by identity. Left out, it needs no transfer; a 1.0 that is passed must not recompile.
DEFAULT_TEMPERATURE = float("1")

_OFF: Settings = {
    "temperature": np.float32(1),
    "top_k": np.int32(0),
    "top_p": np.float32(1),
    "min_p": np.float32(0),
}
_LARGEST = {"temperature": math.inf, "top_k": math.inf, "top_p": 1, "min_p": 1}
_FILTERS = {"top_k": Filter.TOP_K, "top_p": Filter.TOP_P, "min_p": Filter.MIN_P}

SETTINGS = tuple(_OFF)


def as_rows(op: str, logits: Any, **given: Any) -> tuple[Any, Settings]:
    """Checks the logits and the settings that apply to their rows."""
    logits = require_weights(op, "logits", logits, 1)
    settings = as_settings(op, logits.shape[:-1], logits.shape[-1], **given)
    rows_with(op, settings, logits.shape[:-1])
    return as_logits(op, logits, settings), settings


def as_logits(op: str, logits: Any, settings: Settings) -> Any:
    """Readies NumPy's for narrowing, in which a masked class must have no say."""
    mask = settings.get("mask")
    if isinstance(logits, np.ndarray) and logits.itemsize > 4 and not is_traced(mask):
        logits = logits if mask is None else masks.applied_on_host(logits, mask)
    temperature = settings.get("temperature", 1.0)
    return as_weights(op, "logits", logits, 1, log=True, temperature=temperature)


def as_settings(op: str, rows: tuple[int, ...], classes: int, **given: Any) -> Settings:
    settings = {}
    for name, value in given.items():
        if value is None or value is DEFAULT_TEMPERATURE:
            continue
        if name == "mask":
            value = masks.as_mask(op, value, classes)
        else:
            value = masks.as_among(op, value) if name == "among" else _as_setting(op, name, value)
        require_plain_rows(op, name, value.shape, rows)
        settings[name] = value
    return settings


def _rows_of(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[:-1] if name in ("mask", "among") else shape


def _as_setting(op: str, name: str, value: Any) -> Any:
    """Checks the dtype, and the value of a scalar on the host. NumPy rounds whatever is there."""
    value = as_operand(op, name, value)
    integral = name == "top_k"
    kinds = (jnp.integer,) if integral else (jnp.integer, jnp.floating)
    if not any(jnp.issubdtype(getattr(value, "dtype", type(value)), kind) for kind in kinds):
        found = f"dtype {value.dtype}" if hasattr(value, "dtype") else repr(value)
        raise TypeError(f"{op} needs {'an integer' if integral else 'a real'} {name}, got {found}")
    if isinstance(value, Array):
        return value
    if isinstance(value, int) and integral:
        return np.int32(min(max(value, 0), MAX_CLASSES))
    with explained(f"{op} needs a {name} that a float holds:"), np.errstate(over="ignore"):
        exact = np.asarray(value, np.float64)
        rounded = exact.clip(0, MAX_CLASSES).astype(np.int32) if integral else np.float32(exact)
    if not isinstance(value, np.ndarray) and not 0 <= rounded <= _LARGEST[name]:
        raise ValueError(f"{op} needs {name} from 0 to {_LARGEST[name]}, got {value}")
    return rounded


# For `one_dispatch`, which leaves errors to the function.
ON_HOST = {name: lambda x, _, name=name: _as_setting("", name, x) for name in SETTINGS} | {
    "tokens": lambda x, _: as_tokens("", "", x)
}


def require_plain_rows(op: str, name: str, shape: tuple[int, ...], rows: tuple[int, ...]) -> None:
    """Refuses a shape that broadcasts against the rows, but most likely not as it was meant to."""
    given = f"{op} got {name} of shape {shape} for rows of shape {rows}"
    shape, core = _rows_of(name, shape), shape[len(_rows_of(name, shape)) :]
    if shape in ((), rows):
        return
    try:
        crossed = lax.broadcast_shapes(rows, shape)
    except (TypeError, ValueError):
        return
    if math.prod(shape) == math.prod(rows) != math.prod(crossed):
        raise ValueError(
            f"{given}, so every row would meet every value, in a result of shape {crossed}. For "
            f"one value a row, pass {name}.reshape({rows + core}). To cross them, broadcast "
            f"{name} to {crossed + core}."
        )
    ones = (1,) * (len(rows) - len(shape))
    leading, trailing = (*shape, *ones), (*ones, *shape)
    if leading != trailing and all(
        size in (1, own) for way in (leading, trailing) for size, own in zip(way, rows, strict=True)
    ):
        raise ValueError(
            f"{given}, which fits their first axes as well as their last. Pass "
            f"{name}.reshape({leading + core}) or {name}.reshape({trailing + core})."
        )


def filter_bits(op: str, settings: Settings, ties: Ties, classes: int, *operands: Any) -> int:
    """The rule for ties, and what is known of the filters while tracing, which spares kernels."""
    bits = sum(bit.value for name, bit in _FILTERS.items() if name in settings)
    if one_of(op, "ties", ties, Ties) == "first" and settings.keys() & {"top_k", "top_p"}:
        bits |= Filter.FIRST_TIES.value
    # In an eager call, a constant is no promise: the next may differ, and must not recompile.
    k = settings.get("top_k", 0)
    constant = not isinstance(k, Array) and any(map(is_traced, operands))
    if constant and np.all((k > 0) & (k < classes)):
        bits |= Filter.ALWAYS_TOP_K.value
    return bits


def rows_with(op: str, settings: Settings, rows: tuple[int, ...]) -> tuple[int, ...]:
    """What the settings and `rows` broadcast to."""
    try:
        return lax.broadcast_shapes(rows, *(_rows_of(k, x.shape) for k, x in settings.items()))
    except (TypeError, ValueError):
        shapes = ", ".join(f"{name} {x.shape}" for name, x in settings.items())
        raise ValueError(
            f"{op} cannot broadcast its settings ({shapes}) against rows {rows}. "
            "Pass a scalar, or one value for each row."
        ) from None


def with_one_mask(logits: Array, settings: Settings) -> tuple[Array, Settings]:
    """Gives the settings one packed mask for `mask` and `among`, as `setting_operands` needs."""
    logits, settings, found = jnp.asarray(logits), dict(settings), []
    if "mask" in settings:
        found.append(masks.packed(jnp.asarray(settings["mask"])))
    if "among" in settings:
        among = masks.distinct(token_operand(settings.pop("among")))
        found.append(masks.listed(among, logits.shape[-1]))
    if found:
        rank = max(x.ndim for x in found)
        settings["mask"] = functools.reduce(jnp.bitwise_and, (_of_rank(x, rank) for x in found))
        logits = masks.without_masked_integers(logits, settings["mask"])
    return logits, settings


def _of_rank(x: Array, rank: int) -> Array:
    return lax.expand_dims(x, range(rank - x.ndim))


def setting_operands(settings: Settings) -> dict[str, Any]:
    operands = {
        name: _as_operand(name, jnp.asarray(settings.get(name, x))) for name, x in _OFF.items()
    }
    return operands | {"mask": settings.get("mask")}


def _as_operand(name: str, value: Array) -> Array:
    if name != "top_k":
        return narrowed(lax.stop_gradient(value), np.float32)
    if not np.can_cast(value.dtype, np.int32):
        value = jnp.clip(value, 0, MAX_CLASSES)
    return value.astype(np.int32)
