"""Checks of arguments that several ops share. All raise while tracing."""

import math
import operator
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfix._errors import ShapeError, explained
from jaxfix._narrowing import would_wrap

FLOATS = frozenset(map(np.dtype, (jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64)))
MAX_CLASSES = 2**31 - 1
MAX_SIZE = 2**63 - 1


def as_operand(op: str, name: str, x: Any) -> Any:
    """Accepts what `jax.numpy` does: arrays and scalars, and no lists."""
    if isinstance(x, np.ndarray | np.generic):
        if x.dtype.kind in "OSUMm":
            raise TypeError(f"{op} needs numbers for {name}, got dtype {x.dtype}. Use astype.")
        return x
    if isinstance(x, jax.Array | bool | int | float | complex):
        return x
    if hasattr(x, "__jax_array__"):
        return x.__jax_array__()
    try:
        jax.typeof(x)
    except TypeError:
        raise TypeError(
            f"{op} needs an array or a scalar for {name}, got {type(x).__name__}. "
            "Convert it with jnp.asarray."
        ) from None
    return x


def on_host(x: Any) -> Any:
    """The only way that jaxfix reads from a device. It raises if the computation failed.

    Reading without waiting first can hang on a failed computation, and ignores Ctrl-C.
    """
    return jax.device_get(x.block_until_ready()) if isinstance(x, jax.Array) else x


def _needs_static(op: str, name: str) -> str:
    return f"{op} needs a static {name}. Under jit, close over it or list it in static_argnums."


def static_value(op: str, name: str, value: Any) -> Any:
    """`value` on the host, unless it is traced or symbolic."""
    if isinstance(value, jax.core.Tracer):
        raise jax.errors.ConcretizationTypeError(value, _needs_static(op, name))
    if jax.export.is_symbolic_dim(value):
        raise TypeError(
            f"{op} needs a static {name}, got the symbolic size {value}. "
            "Export a program for each size, or pad to one fixed size."
        )
    return on_host(value)


def static_flag(op: str, name: str, value: Any) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, jax.core.Tracer):
        with explained(_needs_static(op, name)):
            return bool(value)
    value = on_host(value)
    with explained(f"{op} needs True or False for {name}."):
        return bool(value)


def static_size(op: str, name: str, value: Any, limit: int) -> int:
    """`value` as a Python integer from 0 to `limit`."""
    size = _static_integer(op, name, value)
    if not 0 <= size <= limit:
        raise ValueError(f"{op} needs {name} from 0 to {limit}, got {size}")
    return size


def _static_integer(op: str, name: str, value: Any) -> int:
    if type(value) is int:
        return value
    value = static_value(op, name, value)
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{op} needs an integer for {name}, got {value!r}") from None


def require_addressable(op: str, shape: Sequence[int], dtype: np.dtype) -> None:
    """XLA counts an array's bytes in 63 bits."""
    size = math.prod(shape) * dtype.itemsize
    if not jax.export.is_symbolic_dim(size) and size > MAX_SIZE:
        raise ShapeError(
            f"{op} cannot return an array of shape {tuple(shape)}, which is over 2**63 bytes. "
            "Ask for fewer rows, or a smaller num_samples, k or shape."
        )


def require_broadcastable(op: str, **operands: Any) -> None:
    """Judges the shapes of elementwise operands as `jax.numpy` does."""
    shapes = {name: x.shape for name, x in operands.items() if x.ndim}
    described = " against ".join(f"{name} of shape {shape}" for name, shape in shapes.items())
    try:
        jax.lax.broadcast_shapes((), *shapes.values())
    except (TypeError, ValueError):
        raise ShapeError(
            f"{op} cannot broadcast {described}. Counted from the last axis, sizes must be equal "
            "or 1."
        ) from None
    rule = jax.numpy_rank_promotion.value
    if rule != "allow" and len(set(map(len, shapes.values()))) > 1:
        message = (
            f"{op} broadcasts {described}, and jax_numpy_rank_promotion is {rule!r}. "
            "Give them one rank with jnp.expand_dims."
        )
        if rule == "raise":
            raise ValueError(message)
        warnings.warn(message, stacklevel=2)


def as_dtype(op: str, dtype: Any) -> np.dtype:
    """Python's `int` and `float` stand for JAX's default types, and `None` for `int`."""
    if dtype is None or dtype is int or dtype is float:
        return np.dtype(jax.dtypes.canonicalize_dtype(dtype or int))
    with explained(f"{op} needs a type such as jnp.int32 for dtype."):
        return np.dtype(dtype)


def default_int() -> np.dtype:
    return np.dtype(jax.dtypes.canonicalize_dtype(np.int64))


def index_dtype(op: str, name: str, count: int, dtype: Any) -> np.dtype:
    """The dtype, JAX's default integer if `None`, once it is known to hold 0 to count - 1."""
    chosen = as_dtype(op, dtype)
    if chosen in FLOATS:
        largest = 2 ** (jnp.finfo(chosen).nmant + 1)
    elif chosen.kind in "iu":
        largest = int(np.iinfo(chosen).max)
    else:
        raise TypeError(f"{op} needs an integer or real floating-point dtype, got {chosen}")
    if jax.dtypes.canonicalize_dtype(chosen) != chosen:
        raise ValueError(f"{op} can return dtype {chosen} only with jax_enable_x64 set")
    if count - 1 > largest:
        narrowed = chosen.itemsize == 4 and default_int() != np.int64
        cure = "Set jax_enable_x64 for 64-bit results." if narrowed else "Pass a wider dtype."
        raise ValueError(
            f"{op} got {name} = {count}, but dtype {chosen} holds the indices exactly only up to "
            f"{name} = {largest + 1}. {cure}"
        )
    return chosen


def kernel_index_dtype(dtype: np.dtype) -> np.dtype:
    """Kernels write int32 or int64, to be converted to `dtype`. For uint32, int32 may wrap."""
    return np.dtype(np.int64 if dtype.itemsize == 8 else np.int32)


def as_weights(op: str, name: str, x: Any, draws: int, *, log: bool, axis: int = -1) -> Any:
    """Checks an array of weights or logits, from which `draws` are wanted."""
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
    if would_wrap(x):
        return _relative_to_largest(x, axis) if log else x.astype(np.float32)
    return x


def _relative_to_largest(logits: Any, axis: int) -> Any:
    """Only differences matter, and float32 would round them away from large integers."""
    depth = logits.max(axis=axis, keepdims=True) - logits
    return -depth.astype(f"uint{8 * logits.dtype.itemsize}").astype(np.float32)


def readable(x: jax.Array, *, log: bool) -> jax.Array:
    """Weights or logits in a dtype that the kernels read, with no gradient."""
    x = jax.lax.stop_gradient(jnp.asarray(x))
    if x.dtype in FLOATS:
        return x
    if log and jnp.issubdtype(x.dtype, jnp.integer) and x.dtype.itemsize > 2 and x.size:
        return _relative_to_largest(x, -1)
    return x.astype(np.float32)


def as_axis(op: str, axis: Any, rank: int) -> int:
    index = _static_integer(op, "axis", axis)
    if not -rank <= index < rank:
        raise ValueError(f"{op} needs axis from {-rank} to {rank - 1}, got {index}")
    return index % rank
