"""What public functions need to know of tracing."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax


def is_traced(x: Any) -> bool:
    return isinstance(x, jax.core.Tracer)


def at_least_one(size: Any) -> Any:
    """`max(size, 1)`, for a size that may be symbolic."""
    return jax.core.max_dim(size, 1)


def at_most(size: Any, most: int) -> Any:
    """`min(size, most)`, for a size that may be symbolic."""
    return jax.core.min_dim(size, most)


def on_host(x: Any) -> Any:
    """The only way that jaxfix reads from a device. It raises if the computation failed.

    Reading without waiting first can hang on a failed computation, and ignores Ctrl-C.
    """
    return jax.device_get(x.block_until_ready()) if isinstance(x, jax.Array) else x


def row_major_index(shape: tuple[int, ...], dtype: Any) -> Array:
    """Built axis by axis, as a reshaped iota would not shard along every axis."""
    index = lax.broadcasted_iota(dtype, shape, 0) if shape else jnp.zeros((), dtype)
    for axis in range(1, len(shape)):
        index = index * jnp.asarray(shape[axis], dtype) + lax.broadcasted_iota(dtype, shape, axis)
    return index


def sharded_by_xla(function: Callable[..., Any], results: Any) -> Callable[..., Any]:
    """An explicit mesh refuses to gather along a split axis, or to select between unlike splits."""
    shardings = jax.tree.map(lambda x: jax.typeof(x).sharding, results)
    axes = jax.tree.leaves(shardings)[0].mesh.explicit_axes
    return jax.sharding.auto_axes(function, axes=axes, out_sharding=shardings) if axes else function
