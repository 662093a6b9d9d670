"""Permutations, whole and partial, and bounded integers."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._plain import streams, words
from jaxfix._plain.words import Words


def randperm(key: Array, position: Array, *, n: int, draws: int, **_: Any) -> list[Array]:
    stream = streams.stream_of(key, position)
    return [_shuffled(stream, n) if draws == n else _distinct(stream, n, draws)]


def randint(key: Array, position: Array, *, n: int, draws: int, **_: Any) -> list[Array]:
    return [_integers(streams.stream_of(key, position), n, draws)]


def _shuffled(stream: Words, n: int) -> Array:
    """Sorts by random integers of two words, which never tie. The low word goes first."""
    order = lax.iota(np.int32, n)
    for word in range(2):
        _, order = lax.sort_key_val(streams.words_at(stream, order)[word], order)
    return order


def _integers(stream: Words, n: int, count: int, turn: Array | int = 0) -> Array:
    """From four random words, so that each value's chance is within 2^-65 of even, relatively."""
    first, second = (streams.random_words(stream, count, 2 * turn + half) for half in range(2))
    low, *high = streams.below((*first, *second), words.constant(n))
    return low.astype(np.uint64) | high[0].astype(np.uint64) << 32 if high else low


def _distinct(stream: Words, n: int, count: int) -> Array:
    """Draws repeats again until there are none. That favours no value, so it favours no result."""
    slots = lax.iota(np.int32, count)

    def redraw(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        turn, values, repeated = state
        values = jnp.where(repeated, _integers(stream, n, count, turn), values)
        rising, order = lax.sort_key_val(values, slots)
        follows_its_like = jnp.pad(rising[1:] == rising[:-1], (1, 0))
        return turn + 1, values, repeated.at[order].set(follows_its_like, unique_indices=True)

    values = jnp.zeros(count, np.uint32 if n < 2**32 else np.uint64)
    start = jnp.uint32(0), values, jnp.ones(count, bool)
    return lax.while_loop(lambda state: state[2].any(), redraw, start)[1]
