"""The temperature and the filters, as arguments and as the kernels read them."""

import math
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._backend import Filter
from jaxfix._common.arguments import MAX_CLASSES, as_operand, one_of
from jaxfix._common.errors import explained
from jaxfix._common.narrowing import narrowed
from jaxfix._jax import is_traced

# Those that a call was given, by name.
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


def as_settings(op: str, rows: tuple[int, ...], **given: Any) -> Settings:
    settings = {
        name: _as_setting(op, name, value)
        for name, value in given.items()
        if value is not None and value is not DEFAULT_TEMPERATURE
    }
    for name, value in settings.items():
        require_plain_rows(op, name, value.shape, rows)
    return settings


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


def require_plain_rows(op: str, name: str, shape: tuple[int, ...], rows: tuple[int, ...]) -> None:
    """Refuses a shape that broadcasts against the rows, but most likely not as it was meant to."""
    if shape in ((), rows):
        return
    try:
        crossed = lax.broadcast_shapes(rows, shape)
    except (TypeError, ValueError):
        return
    given = f"{op} got {name} of shape {shape} for rows of shape {rows}"
    if math.prod(shape) == math.prod(rows) != math.prod(crossed):
        raise ValueError(
            f"{given}, so every row would meet every value, in a result of shape {crossed}. For "
            f"one value a row, pass {name}.reshape({rows}). To cross them, broadcast {name} to "
            f"{crossed}."
        )
    ones = (1,) * (len(rows) - len(shape))
    leading, trailing = (*shape, *ones), (*ones, *shape)
    if leading != trailing and all(
        size in (1, own) for way in (leading, trailing) for size, own in zip(way, rows, strict=True)
    ):
        raise ValueError(
            f"{given}, which fits their first axes as well as their last. Pass "
            f"{name}.reshape({leading}) or {name}.reshape({trailing})."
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
        return lax.broadcast_shapes(rows, *(x.shape for x in settings.values()))
    except (TypeError, ValueError):
        shapes = ", ".join(f"{name} {x.shape}" for name, x in settings.items())
        raise ValueError(
            f"{op} cannot broadcast its settings ({shapes}) against rows {rows}. "
            "Pass a scalar, or one value for each row."
        ) from None


def setting_operands(settings: Settings) -> dict[str, Array]:
    return {name: _as_operand(name, jnp.asarray(x)) for name, x in (_OFF | settings).items()}


def _as_operand(name: str, value: Array) -> Array:
    if name != "top_k":
        return narrowed(lax.stop_gradient(value), np.float32)
    if not np.can_cast(value.dtype, np.int32):
        value = jnp.clip(value, 0, MAX_CLASSES)
    return value.astype(np.int32)
