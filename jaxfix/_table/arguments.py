"""Checks of a table's leaves, which may come from a file, and of its methods' arguments."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._common.arguments import MAX_CLASSES, as_operand, static_size
from jaxfix._common.dtypes import FLOATS
from jaxfix._common.errors import ShapeError
from jaxfix._common.narrowing import would_wrap
from jaxfix._common.report import Report
from jaxfix._jax import guarded, is_traced, on_host
from jaxfix._sampling.weights import is_moved_to_top, moved_rows, require_weights
from jaxfix._table.kernels import sum_sizes

_REBUILD = "Restore the leaves in the order saved, or build the table again from its weights."
_FAR_INTEGERS = Report(
    "WeightTable",
    ((1, "has integer logits too large for float32 to keep their differences"),),
    "Subtract each row's largest first.",
)


def require_leaves(op: str, leaves: Mapping[str, Any]) -> None:
    """A pytree may hold anything, so leaves are checked when they are used."""
    for name, leaf in leaves.items():
        if not isinstance(leaf, Array | np.ndarray):
            raise TypeError(f"{op} needs an array for leaf {name}, got {type(leaf).__name__}")
    weights = leaves["weights"]
    if weights.dtype not in FLOATS:
        cure = (
            "If np.load gave them, use .view(jnp.bfloat16)." if weights.dtype == "V2" else _REBUILD
        )
        raise TypeError(
            f"{op} needs 16- to 64-bit floats for leaf weights, got {weights.dtype}. {cure}"
        )
    if jax.dtypes.canonicalize_dtype(weights.dtype) != weights.dtype:
        raise ValueError(f"{op} can read float64 weights only with jax_enable_x64 set")
    if weights.ndim == 0:
        raise ShapeError(f"{op} needs an axis of classes in leaf weights. {_REBUILD}")
    classes = static_size(op, "number of classes in weights", weights.shape[-1], MAX_CLASSES)
    for name, size in sum_sizes(classes, weights.dtype).items():
        leaf, shape = leaves[name], (*weights.shape[:-1], size)
        if leaf.dtype != np.uint32 or leaf.shape != shape:
            raise ShapeError(
                f"{op} needs uint32 of shape {shape} for leaf {name}, beside {weights.dtype} "
                f"weights of shape {weights.shape}, got {leaf.dtype} of shape {leaf.shape}. "
                f"{_REBUILD}"
            )


def as_stored_weights(op: str, weights: Any, log: bool) -> tuple[Any, bool]:
    """Also says whether any row had to be shifted or scaled to fit float32."""
    given = require_weights(op, "weights", weights, 0)
    if log and isinstance(given, Array) and is_moved_to_top(given):
        is_far = _is_far_from_zero(given)
        if is_traced(is_far):
            return guarded(is_far, [given], _FAR_INTEGERS)[0], False
        given = on_host(given) if on_host(is_far.any()) else given
    if not isinstance(given, np.ndarray):
        return given, False
    given, tops = moved_rows(given, log)
    return given.astype(np.float32) if would_wrap(given) else given, tops is not None


@functools.partial(jax.jit, inline=True)
def _is_far_from_zero(logits: Array) -> Array:
    """Whether float32 may round an integer that is near enough to its row's top to be drawn."""
    return (abs(logits.max(axis=-1).astype(np.float32)) > 2**24 - 64).astype(np.uint8)


def as_indices(op: str, indices: Any, weights: Array) -> Any:
    indices = as_operand(op, "indices", indices)
    if np.ndim(indices) == 0:
        raise ShapeError(f"{op} needs indices of shape [..., m], got a scalar. Pass indices[None].")
    if not jnp.issubdtype(indices.dtype, jnp.integer):
        raise TypeError(f"{op} needs integers for indices, got dtype {indices.dtype}")
    if _broadcast(indices.shape[:-1], weights.shape[:-1]) is None:
        raise ShapeError(
            f"{op} cannot broadcast indices of shape {indices.shape} against rows of shape "
            f"{weights.shape[:-1]}. Pass [..., m], with a list for each row or one for all."
        )
    if isinstance(indices, np.ndarray) and indices.dtype.itemsize == 8:
        # Narrowed by JAX, an index far outside the row could wrap into it.
        inside = (indices >= 0) & (indices < MAX_CLASSES)
        return np.where(inside, indices.astype(np.int32), np.int32(-1))
    return indices


def as_values(op: str, values: Any, indices: Array, weights: Array) -> Any:
    values = as_operand(op, "values", values)
    own = values.dtype if hasattr(values, "dtype") else np.dtype(type(values))
    if jnp.issubdtype(own, jnp.complexfloating) or jnp.issubdtype(own, jax.dtypes.extended):
        raise TypeError(f"{op} needs real values, got dtype {own}")
    shape = lax.broadcast_shapes((*weights.shape[:-1], 1), indices.shape)
    if _broadcast(np.shape(values), shape) != shape:
        raise ShapeError(
            f"{op} cannot broadcast values of shape {np.shape(values)} to {shape}, the indices of "
            "every row. Pass a value for each index, or one for all."
        )
    return values if isinstance(values, Array) else rounded(values, weights.dtype)


def rounded(values: Any, dtype: np.dtype) -> np.ndarray:
    with np.errstate(over="ignore"):  # JAX would wrap large integers, and flush subnormals.
        return np.asarray(float(values) if isinstance(values, int) else values).astype(dtype)


def _broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...] | None:
    try:
        return lax.broadcast_shapes(*shapes)
    except (TypeError, ValueError):
        return None
