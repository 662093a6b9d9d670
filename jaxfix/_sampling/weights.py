"""Arrays of weights or logits, as arguments and as the kernels read them."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._common.arguments import MAX_CLASSES, as_axis, as_operand, static_size
from jaxfix._common.dtypes import FLOATS
from jaxfix._common.errors import explained
from jaxfix._common.narrowing import would_wrap
from jaxfix._jax import on_host, sharded_by_xla

# Below its row's top by more than this, a class is within the absolute bound on the odds.
_DEEPEST_NATS = 32.0
_RELATIVE_BOUND = 2.0**-17


def as_weights(
    op: str, name: str, x: Any, draws: int, *, log: bool, axis: int = -1, temperature: Any = 1.0
) -> Any:
    """Checks an array of weights or logits, from which `draws` are wanted, and readies NumPy's."""
    x = require_weights(op, name, x, draws, axis)
    if would_wrap(x):
        if not log:
            return x.astype(np.float32)
        with jax.ensure_compile_time_eval(), jax.enable_x64(True):
            whole = _relative_to_largest(jax.device_put(np.moveaxis(x, axis, -1)))
        return np.moveaxis(on_host(whole), -1, axis)
    if isinstance(x, np.ndarray) and x.dtype.kind == "f":
        return moved_rows(x, log, axis, temperature, every_weight=True)[0]
    return x


def require_weights(op: str, name: str, x: Any, draws: int, axis: int = -1) -> Any:
    x = as_operand(op, name, x)
    if np.ndim(x) == 0:
        raise ValueError(f"{op} needs {name} with an axis of classes, got a scalar")
    if jnp.issubdtype(x.dtype, jnp.complexfloating) or jax.dtypes.issubdtype(
        x.dtype, jax.dtypes.extended
    ):
        raise TypeError(f"{op} needs real {name}, got dtype {x.dtype}")
    if isinstance(x, np.ndarray):
        with explained(f"{op} needs {name} that JAX can hold. Convert them with astype."):
            jax.typeof(x)
    size = x.shape[as_axis(op, axis, x.ndim)]
    if static_size(op, f"number of classes in {name}", size, MAX_CLASSES) == 0 and draws > 0:
        raise ValueError(f"{op} needs at least 1 class to draw from, got {name} of shape {x.shape}")
    return x


def moved_rows(
    x: np.ndarray, log: bool, axis: int = -1, temperature: Any = 1.0, *, every_weight: bool = False
) -> tuple[np.ndarray, np.ndarray | None]:
    """Shifts the logits, or scales the weights, of rows whose odds float32 would spoil.

    Also gives each row's top if any has moved, and 0 for those that have not. With `every_weight`,
    even one too small to be drawn with replacement counts.
    """
    is_narrowed = x.dtype.itemsize > 2 and jax.dtypes.canonicalize_dtype(x.dtype) != np.float64
    if not is_narrowed or x.dtype == np.float32 or x.size == 0:
        return x, None
    top, info = x.max(axis, keepdims=True), np.finfo(np.float32)
    with np.errstate(all="ignore"):
        if log:
            depth = (top - x).view(f"u{x.itemsize}") if x.dtype.kind == "i" else top - x
            exact = -depth.astype(np.float64)
            rounded = np.float32(x).astype(np.float64) - np.float32(top)
            scale = 1.0 if isinstance(temperature, Array) else np.min(temperature, initial=np.inf)
            error = np.where(exact >= -_DEEPEST_NATS * max(scale, 1), rounded - exact, 0)
            spoiled = ~(np.ptp(error, axis, keepdims=True) <= _RELATIVE_BOUND * scale)
        else:
            exact = np.ldexp(x, info.maxexp - 1 - np.frexp(top)[1])
            counts = x > (0 if every_weight else top * np.exp(-_DEEPEST_NATS))
            spoiled = (counts & ((x < info.tiny) | (x > info.max))).any(axis, keepdims=True)
        spoiled &= np.isfinite(top)
        if not spoiled.any():
            return x, None
        return np.where(spoiled, exact, x).astype(np.float32), np.where(spoiled, top, 0)


def is_moved_to_top(logits: Array) -> bool:
    """Only differences matter, and float32 would round them away from large integers."""
    return jnp.issubdtype(logits.dtype, jnp.integer) and logits.itemsize > 2 and logits.size != 0


def readable(x: Array, *, log: bool) -> Array:
    """Weights or logits in a dtype that the kernels read, with no gradient."""
    x = lax.stop_gradient(jnp.asarray(x))
    if x.dtype in FLOATS:
        return x
    return _relative_to_largest(x) if log and is_moved_to_top(x) else x.astype(np.float32)


@functools.partial(jax.jit, inline=True)
def _relative_to_largest(logits: Array) -> Array:
    def convert(logits: Array) -> Array:
        depth = (logits.max(axis=-1, keepdims=True) - logits).astype(f"u{logits.itemsize}")
        rounded = depth.astype(np.float32)
        is_exact = (rounded.astype(depth.dtype) == depth).all()
        return -lax.cond(is_exact, lambda: rounded, lambda: _rounded_apart(depth))

    return sharded_by_xla(convert, logits)(logits)


def _rounded_apart(depth: Array) -> Array:
    """To float32, moving up by a ULP each value that would otherwise tie with a smaller one."""
    last = depth.ndim - 1
    rising, order = lax.sort_key_val(depth, lax.broadcasted_iota(np.int32, depth.shape, last))
    distinct = lax.cumsum((rising > jnp.roll(rising, 1, last)).astype(np.int32), last)
    bits = lax.bitcast_convert_type(rising.astype(np.float32), np.int32)
    apart = distinct + lax.cummax(bits - distinct, last)
    return lax.bitcast_convert_type(lax.sort_key_val(order, apart)[1], np.float32)
