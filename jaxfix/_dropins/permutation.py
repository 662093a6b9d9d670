"""`jax.random.permutation`."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from jaxfix._common.arguments import (
    as_axis,
    static_flag,
    static_size,
)
from jaxfix._common.dtypes import default_int
from jaxfix._common.keys import Key, as_key
from jaxfix._dropins.arrays import array_or_size, explicit_sharding, resharded, take
from jaxfix._jax import one_dispatch
from jaxfix._shuffle.permute import can_permute, permute
from jaxfix._shuffle.randperm import MAX_ELEMENTS, shuffle


@one_dispatch("x", "axis")
def permutation(
    key: Key,
    x: int | ArrayLike,
    axis: int = 0,
    independent: bool = False,
    *,
    out_sharding: NamedSharding | PartitionSpec | None = None,
) -> Array:
    """`jax.random.permutation`, exactly uniform and with no sort. It is differentiable in `x`.

    Args:
      key: One key. Under `vmap`, an unmapped key gives every row the same order.
      x: An array to shuffle along `axis`, or a static integer that stands for `arange(x)`.
      axis: The axis to shuffle along.
      independent: Whether each vector along `axis` gets an order of its own.
      out_sharding: The result's sharding, under an explicit mesh.

    Returns:
      The shuffled array. The order differs from JAX's for the same key, and a negative `x` is
      refused, where JAX returns an empty array.

    >>> print(jnp.sort(jaxfix.permutation(jax.random.key(0), jnp.array([30, 10, 20]))))
    [10 20 30]
    """
    op = "permutation"
    key, x = as_key(op, key, batched=False), array_or_size(op, "x", x)
    axis = as_axis(op, axis, np.ndim(x) or 1)
    if np.ndim(x) == 0:
        n = static_size(op, "x", x, MAX_ELEMENTS)
        return resharded(op, shuffle(op, key, n, n, default_int()), out_sharding)
    static_size(op, f"size of axis {axis} of x", np.shape(x)[axis], MAX_ELEMENTS)
    independent = static_flag(op, "independent", independent)
    return resharded(op, _permute(key, x, axis, independent), out_sharding)


@functools.partial(jax.jit, static_argnames=("axis", "independent"), inline=True)
def _permute(key: Array, x: Array, axis: int, independent: bool) -> Array:
    if can_permute(x):
        return permute("permutation", key, x)
    n, others = x.shape[axis], x.shape[:axis] + x.shape[axis + 1 :]
    rows = others if independent else ()
    order = shuffle("permutation", key, n, n, np.dtype(np.int32), rows)
    if not rows:
        return take(x, order, axis, True)
    x = jnp.moveaxis(x, axis, -1)
    order = resharded("permutation", order, explicit_sharding(x, len(rows), [None]))
    # Unlike take_along_axis, this can state its result's sharding.
    take_rows: Callable[..., Array] = functools.partial(take, axis=0, unique=True)
    for _ in rows:
        take_rows = jax.vmap(take_rows)
    return jnp.moveaxis(take_rows(x, order), -1, axis)
