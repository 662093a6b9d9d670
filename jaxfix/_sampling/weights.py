"""Arrays of weights or logits, as arguments and as the kernels read them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfix._common.arguments import MAX_CLASSES, as_axis, as_operand, static_size
from jaxfix._common.dtypes import FLOATS
from jaxfix._common.errors import explained
from jaxfix._common.narrowing import would_wrap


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
