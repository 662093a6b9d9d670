"""`jax.random.categorical`."""

import functools
import math
from collections.abc import Sequence
from typing import SupportsIndex

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from jaxfix._common.arguments import (
    MAX_SIZE,
    as_axis,
    as_shape,
    static_flag,
    static_size,
)
from jaxfix._common.dtypes import default_int
from jaxfix._common.keys import Key, as_key
from jaxfix._dropins.arrays import resharded
from jaxfix._jax import at_least_one, one_dispatch
from jaxfix._sampling.faults import checked
from jaxfix._sampling.multinomial import draw, require_enough_classes
from jaxfix._sampling.weights import as_weights


@one_dispatch("axis", "shape")
def categorical(
    key: Key,
    logits: ArrayLike,
    axis: int = -1,
    shape: SupportsIndex | Sequence[SupportsIndex] | None = None,
    replace: bool = True,
    mode: str | None = None,
    *,
    out_sharding: NamedSharding | PartitionSpec | None = None,
    check: bool | None = None,
) -> Array:
    """`jax.random.categorical` with the right odds, in memory that is never classes x draws.

    Args:
      key: One key. Under `vmap`, an unmapped key gives every row the same random numbers.
      logits: Unnormalised log-probabilities, of any real dtype. -inf excludes a class.
      axis: The axis of the classes.
      shape: The result's shape. It ends in one that the other axes of `logits` broadcast to.
      replace: If false, the draws along the leading axes of `shape` are distinct.
      mode: Accepted, and has no effect.
      out_sharding: The result's sharding, under an explicit mesh.
      check: As in `multinomial`.

    Returns:
      Indices of that shape, with JAX's dtype. The draws differ from JAX's for the same key.

    >>> print(jaxfix.categorical(jax.random.key(0), jnp.array([-jnp.inf, 2.0]), shape=(3,)))
    [1 1 1]
    """
    op = "categorical"
    logits = as_weights(op, "logits", logits, 1, log=True, axis=axis)
    replace = static_flag(op, "replace", replace)
    sizes = list(np.shape(logits))
    axis = as_axis(op, axis, len(sizes))
    classes, batch = sizes.pop(axis), tuple(sizes)
    whole = batch if shape is None else as_shape(op, shape)
    split = len(whole) - len(batch)
    if split < 0 or any(m not in (1, n) for m, n in zip(batch, whole[split:], strict=True)):
        raise ValueError(f"{op} needs a shape that rows of shape {batch} broadcast to, got {whole}")
    if not replace:
        draws = static_size(op, "number of draws in shape", math.prod(whole[:split]), MAX_SIZE)
        require_enough_classes(op, "shape", draws, classes)
    indices, faults = _categorical(as_key(op, key, batched=False), logits, axis, whole, replace)
    return resharded(op, checked(op, indices, faults, check, log=True), out_sharding)


@functools.partial(jax.jit, static_argnames=("axis", "shape", "replace"), inline=True)
def _categorical(
    key: Array, logits: Array, axis: int, shape: tuple[int, ...], replace: bool
) -> tuple[Array, Array]:
    split = len(shape) - (logits.ndim - 1)
    logits, draws = jnp.moveaxis(logits, axis, -1), math.prod(shape[:split])
    dtype = default_int() if replace else np.dtype(np.int32)  # JAX's come from argmax and top_k.
    # A symbolic count may turn out to be 0, which a kernel refuses.
    asked = at_least_one(draws) if jax.export.is_symbolic_dim(draws) else draws
    indices, faults = draw(
        "categorical", key, logits, asked, replace, dtype, log=True, rows=shape[split:]
    )
    if asked != draws:
        indices = jax.lax.slice_in_dim(indices, 0, draws, axis=-1)
    return jnp.moveaxis(indices, -1, 0).reshape(shape), faults
