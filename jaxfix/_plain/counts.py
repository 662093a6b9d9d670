"""Multinomial counts: n is split down a binary tree of the weights' sums, by a binomial at a node.

The tree is a heap: the root is node 1, and node i has the children 2i and 2i + 1.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._backend import Fault
from jaxfix._plain import floats, masses, streams
from jaxfix._plain.binomial import binomials
from jaxfix._plain.masses import Scale
from jaxfix._plain.words import Words


def multinomial_counts(
    key: Array, position: Array, weights: Array, n: Array, *, dtype: np.dtype, most_total: int
) -> list[Array]:
    x, scale = floats.widened(weights), Scale(log=False)
    top = scale.top(x)
    fault = scale.fault(top)
    fault = masses.first_fault(
        (~_is_count(n, most_total), Fault.COUNT_TOTAL),
        ((n == 0) & (fault == Fault.NO_MASS.value), Fault.NONE),
        otherwise=fault,
    )
    total = masses.unless_bad(n, fault, 0).astype(dtype)
    sums = _heap_of_sums(masses.near_one(x, top))
    counts = _split(streams.stream_of(key, position), total, sums)
    return [masses.unless_bad(counts[: x.size], fault), fault]


def _is_count(n: Array, most_total: int) -> Array:
    if jnp.issubdtype(n.dtype, jnp.integer):
        return (n >= 0) & (n <= min(most_total, jnp.iinfo(n.dtype).max))
    # The limit is a power of two, or one less.
    fits = n < most_total + 1.0 if most_total % 2 else n <= float(most_total)
    return floats.is_zero(n) | ((n >= 1) & fits & (n == jnp.floor(n)))


def _heap_of_sums(weights: Array) -> Array:
    levels = [jnp.pad(weights, (0, 2 ** (weights.size - 1).bit_length() - weights.size))]
    while levels[0].size > 1:
        levels.insert(0, levels[0].reshape(-1, 2).sum(axis=1))
    return jnp.concatenate([levels[0], *levels])


def _split(stream: Words, total: Array, sums: Array) -> Array:
    """The leaves' counts. Every step takes as many nodes, so that the binomial is compiled once."""
    leaves = sums.size // 2
    width = max(leaves // 4, 1)
    starts = [*(2**level for level in range(width.bit_length() - 1)), *range(width, leaves, width)]

    def split_nodes(counts: Array, start: Array) -> tuple[Array, None]:
        # Past a short level the counts are still 0.
        n = lax.dynamic_slice(counts, [start], [width])
        left, right = lax.dynamic_slice(sums, [2 * start], [2 * width]).reshape(-1, 2).T
        # Drawn for the lighter child, whose chance would be lost in 1 - p.
        chance = jnp.minimum(left, right) / (left + right)
        drawn = binomials(stream, start, n, chance)
        first = jnp.where(left <= right, drawn, n - drawn)
        children = jnp.stack([first, n - first], axis=1).ravel()
        return lax.dynamic_update_slice(counts, children, [2 * start]), None

    counts = jnp.zeros(sums.size, total.dtype).at[1].set(total)
    return lax.scan(split_nodes, counts, jnp.array(starts, np.uint32))[0][leaves:]
