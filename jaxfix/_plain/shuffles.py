"""Permutations, whole and partial, and bounded integers."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._plain import streams, words


def randperm(key: Array, position: Array, *, n: int, draws: int, **_: Any) -> list[Array]:
    stream = streams.stream_of(key, position)
    return [_shuffled(stream, n) if draws == n else _distinct(stream, n, draws)]


def randint(key: Array, position: Array, *, n: int, draws: int, **_: Any) -> list[Array]:
    return [_integers(streams.stream_of(key, position), n, draws)]


def sort_count(n: int) -> int:
    """Enough that the chance of two elements tying in all is below 2^-33."""
    return 2 if n <= 2**16 else 3


def _shuffled(stream: Array, n: int) -> Array:
    """Stable sorts by random words."""

    def sort(turn: Array, order: Array) -> Array:
        (ranks,) = streams.random_words(jax.random.fold_in(stream, turn), n, 1)
        return lax.sort_key_val(ranks, order)[1]

    return lax.fori_loop(0, sort_count(n), sort, lax.iota(np.int32, n))


def _integers(stream: Array, n: int, count: int) -> Array:
    bound = words.constant(n)
    low, *high = streams.below(stream, bound, count, len(bound) + 2)
    return low.astype(np.uint64) | high[0].astype(np.uint64) << 32 if high else low


def _distinct(stream: Array, n: int, count: int) -> Array:
    """Draws repeats again until there are none. That favours no value, so it favours no result."""
    slots = lax.iota(np.int32, count)

    def redraw(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        turn, values, repeated = state
        values = jnp.where(repeated, fresh(jax.random.fold_in(stream, turn)), values)
        rising, order = lax.sort_key_val(values, slots)
        follows_its_like = jnp.pad(rising[1:] == rising[:-1], (1, 0))
        return turn + 1, values, repeated.at[order].set(follows_its_like, unique_indices=True)

    fresh = functools.partial(_integers, n=n, count=count)
    values = jnp.zeros(count, np.uint32 if n < 2**32 else np.uint64)
    start = jnp.uint32(0), values, jnp.ones(count, bool)
    return lax.while_loop(lambda state: state[2].any(), redraw, start)[1]
