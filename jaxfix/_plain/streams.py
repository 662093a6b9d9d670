"""Each row's random numbers, by Threefry-2x32 with 20 rounds (Salmon and others, 2011).

It is spelled out on pairs of words, as XLA cannot fuse across the arrays that `jax.random` packs
them in.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._plain import words
from jaxfix._plain.words import Words

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)


def stream_of(key: Array, position: Array) -> Words:
    """From a key's words and a row's position, however many words each comes in."""
    seed = [*key, *[0] * (key.size % 2), *position, *[0] * (2 - position.size)]
    stream = tuple(seed[:2])
    for index, branch in zip(seed[2::2], seed[3::2], strict=True):
        stream = words_at(stream, index, branch)
    return stream


def words_at(stream: Words, index: Array | int, branch: Array | int = 0) -> Words:
    """Two random words for each index, which also serve as a stream. No two indices tie in both."""
    operands = (jnp.asarray(word, np.uint32) for word in (*stream, index, branch))
    return _threefry(*jnp.broadcast_arrays(*operands))


def random_words(stream: Words, count: int, branch: Array | int = 0) -> Words:
    """`count` integers of two words. None depends on `count`."""
    return words_at(stream, lax.iota(np.uint32, count), branch)


def below(fractions: Words, bound: Words) -> Words:
    """Random words as integers below `bound`."""
    return words.times(fractions, bound)[len(fractions) :]


@jax.jit
def _threefry(first: Array, second: Array, x: Array, y: Array) -> Words:
    keys = first, second, first ^ second ^ _PARITY
    x, y = x + first, y + second
    for turn in range(1, 6):
        for bits in _ROTATIONS[(turn - 1) % 2]:
            x += y
            y = (y << bits | y >> (32 - bits)) ^ x
        x, y = x + keys[turn % 3], y + keys[(turn + 1) % 3] + turn
    return x, y
