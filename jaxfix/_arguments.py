"""Checks of arguments that several ops share. All raise while tracing."""

import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

FLOATS = frozenset(map(np.dtype, (jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64)))
MAX_CLASSES = 2**31 - 1
MAX_SIZE = 2**63 - 1


def as_operand(op: str, name: str, x: Any) -> Any:
    """Accepts what `jax.numpy` does: arrays and scalars, and no lists."""
    if isinstance(x, jax.Array | np.ndarray | np.generic | bool | int | float | complex):
        return x
    if hasattr(x, "__jax_array__"):
        return x.__jax_array__()
    try:
        jax.typeof(x)
    except TypeError:
        kind = type(x).__name__
        raise TypeError(f"{op} needs an array or a scalar for {name}, got {kind}") from None
    return x


def static_size(op: str, name: str, value: Any, limit: int) -> int:
    """`value` as a Python integer from 0 to `limit`."""
    if isinstance(value, jax.core.Tracer) or jax.export.is_symbolic_dim(value):
        raise TypeError(
            f"{op} needs a static {name}, got {value}. "
            "Under jit, pass a Python integer or list it in static_argnums."
        )
    size = _as_integer(op, name, value)
    if not 0 <= size <= limit:
        raise ValueError(f"{op} needs {name} from 0 to {limit}, got {size}")
    return size


def _as_integer(op: str, name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{op} needs an integer for {name}, got {value!r}") from None


def default_int() -> np.dtype:
    return np.dtype(jax.dtypes.canonicalize_dtype(np.int64))


def index_dtype(op: str, name: str, count: int, dtype: Any) -> np.dtype:
    """The dtype, JAX's default integer if `None`, once it is known to hold 0 to count - 1."""
    chosen = default_int() if dtype is None or dtype is int else dtype
    chosen = np.dtype(jax.dtypes.canonicalize_dtype(float) if chosen is float else chosen)
    if chosen in FLOATS:
        largest = 2 ** (jnp.finfo(chosen).nmant + 1)
    elif chosen.kind in "iu":
        largest = int(np.iinfo(chosen).max)
    else:
        raise TypeError(f"{op} needs an integer or real floating-point dtype, got {chosen}")
    if jax.dtypes.canonicalize_dtype(chosen) != chosen:
        raise ValueError(f"{op} can return dtype {chosen} only with jax_enable_x64 set")
    if count - 1 > largest:
        cure = " Set jax_enable_x64 for 64-bit results." if default_int() != np.int64 else ""
        raise ValueError(
            f"{op} got {name} = {count}, but dtype {chosen} holds the indices exactly only up to "
            f"{name} = {largest + 1}.{cure if chosen.itemsize == 4 else ''}"
        )
    return chosen


def kernel_index_dtype(dtype: np.dtype) -> np.dtype:
    """Kernels write int32 or int64, to be converted to `dtype`. For uint32, int32 may wrap."""
    return np.dtype(np.int64 if dtype.itemsize == 8 else np.int32)


def as_weights(op: str, name: str, x: Any, draws: int, *, axis: int = -1) -> Any:
    """Checks an array of weights or logits, from which `draws` are wanted."""
    x = as_operand(op, name, x)
    if np.ndim(x) == 0:
        raise ValueError(f"{op} needs {name} with an axis of classes, got a scalar")
    if jnp.issubdtype(x.dtype, jnp.complexfloating) or jax.dtypes.issubdtype(
        x.dtype, jax.dtypes.extended
    ):
        raise TypeError(f"{op} needs real {name}, got dtype {x.dtype}")
    size = x.shape[as_axis(op, axis, x.ndim)]
    if static_size(op, f"number of classes in {name}", size, MAX_CLASSES) == 0 and draws > 0:
        raise ValueError(f"{op} needs at least 1 class to draw from, got {name} of shape {x.shape}")
    return x


def readable(x: jax.Array, *, log: bool) -> jax.Array:
    """Weights or logits in a dtype that the kernels read, with no gradient."""
    x = jax.lax.stop_gradient(jnp.asarray(x))
    if x.dtype in FLOATS:
        return x
    if log and jnp.issubdtype(x.dtype, jnp.integer) and x.dtype.itemsize > 2 and x.size:
        # Only differences matter, and float32 would round them away from large integers.
        depth = (x.max(axis=-1, keepdims=True) - x).astype(f"uint{8 * x.dtype.itemsize}")
        return -depth.astype(np.float32)
    return x.astype(np.float32)


def as_axis(op: str, axis: Any, rank: int) -> int:
    index = _as_integer(op, "axis", axis)
    if not -rank <= index < rank:
        raise ValueError(f"{op} needs axis from {-rank} to {rank - 1}, got {index}")
    return index % rank
