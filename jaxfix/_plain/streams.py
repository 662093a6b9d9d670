"""Each row's random numbers."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._plain import words
from jaxfix._plain.words import Words


def stream_of(key: Array, position: Array) -> Array:
    """A Threefry key from a key's words and a row's position, however many words that comes in."""
    seed = jnp.concatenate([key, position, jnp.zeros(2 - position.size, np.uint32)])
    stream = jax.random.wrap_key_data(seed[:2], impl="threefry2x32")
    # A loop, which compiles the hash once.
    stream, _ = lax.scan(lambda key, word: (jax.random.fold_in(key, word), None), stream, seed[2:])
    return stream


def words_by_index(stream: Array, count: int) -> Words:
    """`count` integers of two words. None depends on `count`, under any of JAX's flags."""
    keys = jax.vmap(jax.random.fold_in, (None, 0))(stream, lax.iota(np.uint32, count))
    return tuple(jax.random.key_data(keys).T)


def random_words(stream: Array, count: int, size: int) -> Words:
    """`count` integers of `size` words."""
    return tuple(jax.random.bits(stream, (count, size), np.uint32).T)


def below(stream: Array, bound: Words, count: int, size: int = 2) -> Words:
    """`count` integers below `bound`, each value's chance within 2^(-32 size) of even."""
    return words.times(random_words(stream, count, size), bound)[size:]
