"""The dtypes that kernels read, and those in which indices are returned."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfix._common.errors import explained

FLOATS = frozenset(map(np.dtype, (jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64)))


def as_dtype(op: str, dtype: Any) -> np.dtype:
    """Python's `int` and `float` stand for JAX's default types, and `None` for `int`."""
    if dtype is None or dtype is int or dtype is float:
        return np.dtype(jax.dtypes.canonicalize_dtype(dtype or int))
    with explained(f"{op} needs a type such as jnp.int32 for dtype."):
        return np.dtype(dtype)


def default_int() -> np.dtype:
    return np.dtype(jax.dtypes.canonicalize_dtype(np.int64))


def largest_whole(op: str, dtype: np.dtype) -> int:
    """The number up to which a result of `dtype` holds every whole one."""
    if dtype not in FLOATS and dtype.kind not in "iu":
        raise TypeError(f"{op} needs an integer or real floating-point dtype, got {dtype}")
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise ValueError(f"{op} can return dtype {dtype} only with jax_enable_x64 set")
    return 2 ** (jnp.finfo(dtype).nmant + 1) if dtype in FLOATS else int(np.iinfo(dtype).max)


def index_dtype(op: str, name: str, count: int, dtype: Any) -> np.dtype:
    """The dtype, JAX's default integer if `None`, once it is known to hold 0 to count - 1."""
    chosen = as_dtype(op, dtype)
    largest = largest_whole(op, chosen)
    if count - 1 > largest:
        narrowed = chosen.itemsize == 4 and default_int() != np.int64
        cure = "Set jax_enable_x64 for 64-bit results." if narrowed else "Pass a wider dtype."
        raise ValueError(
            f"{op} got {name} = {count}, but dtype {chosen} holds the indices exactly only up to "
            f"{name} = {largest + 1}. {cure}"
        )
    return chosen


def draw_dtype(op: str, classes: int, dtype: Any) -> np.dtype:
    """An `index_dtype` that also holds the -1 of a bad row."""
    if as_dtype(op, dtype).kind != "i":
        raise TypeError(f"{op} needs a signed integer dtype, got {as_dtype(op, dtype)}")
    return index_dtype(op, "classes", classes, dtype)


def kernel_index_dtype(dtype: np.dtype) -> np.dtype:
    """Kernels write int32 or int64, to be converted to `dtype`. For uint32, int32 may wrap."""
    return np.dtype(np.int64 if dtype.itemsize == 8 else np.int32)
