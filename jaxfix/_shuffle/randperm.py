"""Permutations, whole and partial, and unbiased bounded integers."""

import functools
from typing import SupportsIndex

import jax
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxfix._common.arguments import MAX_SIZE, static_size
from jaxfix._common.dtypes import index_dtype, kernel_index_dtype
from jaxfix._common.errors import require_addressable
from jaxfix._common.keys import Key, as_key, seed_operands
from jaxfix._jax import Kernel, Result, one_dispatch, rows_of_zeros
from jaxfix._plain import shuffles

MAX_ELEMENTS = 2**31

# From this share of n upward, k values are the start of a whole shuffle, which is then faster and
# still O(k). It decides what a key draws.
_WHOLE_SHUFFLE_SHARE = 5


@one_dispatch("n", "k")
def randperm(
    key: Key, n: SupportsIndex, *, k: SupportsIndex | None = None, dtype: DTypeLike | None = None
) -> Array:
    """A uniformly random permutation of `range(n)`, or `k` distinct values of it in random order.

    Args:
      key: A key, or a batch of keys for a batch of permutations. Under `vmap`, an unmapped key
        gives every row the same one.
      n: The number of values. Static. At most 2**31; with `k`, what `dtype` holds.
      k: How many to draw, in O(k) time and memory; by default all. Static.
      dtype: An integer or floating-point type. One that cannot hold `n - 1` exactly is refused.

    Returns:
      `[*key.shape, k or n]` values, by default of JAX's default integer type.

    With `k < n` the result need not be the start of the whole permutation for that key.

    >>> print(jnp.sort(jaxfix.randperm(jax.random.key(0), 5)))
    [0 1 2 3 4]
    >>> jaxfix.randperm(jax.random.key(0), 10**9, k=3).shape
    (3,)
    """
    op = "randperm"
    n = static_size(op, "n", n, MAX_ELEMENTS if k is None else MAX_SIZE)
    draws = n if k is None else static_size(op, "k", k, min(n, MAX_ELEMENTS))
    return shuffle(op, as_key(op, key), n, draws, index_dtype(op, "n", n, dtype))


@functools.partial(jax.jit, static_argnames=("op", "n", "draws", "dtype", "rows"), inline=True)
def shuffle(
    op: str, key: Array, n: int, draws: int, dtype: np.dtype, rows: tuple[int, ...] = ()
) -> Array:
    """`draws` distinct values below n, for each row that the keys and `rows` broadcast to."""
    seeds = seed_operands(op, key, rows)
    if draws == 0:
        return rows_of_zeros(seeds, Result((0,), dtype))
    whole = n <= min(_WHOLE_SHUFFLE_SHARE * draws, MAX_ELEMENTS)
    (values,) = RANDPERM(**seeds, n=n, draws=n if whole else draws, dtype=kernel_index_dtype(dtype))
    return values[..., :draws].astype(dtype)


@functools.partial(jax.jit, static_argnames=("op", "n", "draws", "dtype"), inline=True)
def bounded_integers(op: str, key: Array, n: int, draws: int, dtype: np.dtype) -> Array:
    """`draws` independent values below n."""
    require_addressable(op, (draws,), dtype)
    (values,) = _RANDINT(
        **seed_operands(op, key, ()), n=n, draws=draws, dtype=kernel_index_dtype(dtype)
    )
    return values.astype(dtype)


RANDPERM = Kernel("randperm", shuffles.randperm)
_RANDINT = Kernel("randint", shuffles.randint)
