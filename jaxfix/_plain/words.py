"""Unsigned integers of several 32-bit words, low first. Each word is an array."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Words = tuple[Any, ...]

_ZERO = np.uint32(0)


def constant(value: int) -> Words:
    return tuple(
        np.uint32(value >> shift & 2**32 - 1) for shift in range(0, value.bit_length(), 32)
    )


def from_float(x: Array) -> Words:
    """The two words of the integer nearest to a float32 below 2^64."""
    whole = lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)
    high = jnp.floor(whole * 2.0**-32)
    return (whole - high * 2.0**32).astype(np.uint32), high.astype(np.uint32)


def to_float(a: Words) -> Array:
    return a[0].astype(np.float32) + a[1].astype(np.float32) * 2.0**32


def at(a: Words, index: Any) -> Words:
    return tuple(word.at[index].get(mode="promise_in_bounds") for word in a)


def less(a: Words, b: Words) -> Array:
    (x, y), *higher = itertools.zip_longest(a, b, fillvalue=_ZERO)
    result: Any = x < y
    for x, y in higher:
        result = (x < y) | ((x == y) & result)
    return result


def equal(a: Words, b: Words) -> Array:
    """Of two words each."""
    return (a[0] == b[0]) & (a[1] == b[1])


def shifted(a: Words, bits: int) -> Words:
    """To the left, by less than a word."""
    return a[0] << bits, *(high << bits | low >> (32 - bits) for low, high in itertools.pairwise(a))


def plus(a: Words, b: Words) -> Words:
    """In as many words as the longer has."""
    (x, y), *higher = itertools.zip_longest(a, b, fillvalue=_ZERO)
    sums = [x + y]
    carry = sums[0] < x
    for x, y in higher:
        sums.append(x + y + carry.astype(np.uint32))
        carry = (sums[-1] < x) | (carry & (sums[-1] == x))
    return tuple(sums)


def minus(a: Words, b: Words) -> Words:
    """Of two words each."""
    return a[0] - b[0], a[1] - b[1] - (a[0] < b[0]).astype(np.uint32)


@jax.jit
def times(a: Words, b: Words) -> Words:
    product: list[Any] = [_ZERO] * (len(a) + len(b))
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            low, high = x * y, _high_word(x, y)
            # A product of two words has room for two more.
            for term in [product[i + j]] * (i > 0) + [product[i + len(b)]] * (j > 0):
                low += term
                high += (low < term).astype(np.uint32)
            product[i + j], product[i + len(b)] = low, high
    return tuple(product)


def _high_word(x: Array, y: Array) -> Array:
    x_low, x_high, y_low, y_high = x & 0xFFFF, x >> 16, y & 0xFFFF, y >> 16
    first = x_high * y_low + (x_low * y_low >> 16)
    second = x_low * y_high + (first & 0xFFFF)
    return x_high * y_high + (first >> 16) + (second >> 16)


def total(a: Words) -> Words:
    """Along the last axis."""
    return tuple(lax.reduce(a, (_ZERO,) * len(a), plus, [a[0].ndim - 1]))


def running_sums(a: Words) -> Words:
    """Of two words each, along the last axis. The low sum is below its term where it carries."""
    low = cumsum(a[0])
    return low, cumsum(a[1] + (low < a[0]).astype(np.uint32))


def cumsum(x: Array) -> Array:
    """Along the last axis. Without the barrier, XLA computes each term once for every window."""
    return lax.cumsum(lax.optimization_barrier(x), x.ndim - 1)


def bisect(size: int, shape: tuple[int, ...], is_past: Callable[[Array], Array]) -> Array:
    """The first of `size` indices that `is_past`, or the last, for each element of `shape`."""
    steps = (size - 1).bit_length()

    def halve(step: Array, index: Array) -> Array:
        probe = jnp.minimum(index + (1 << (steps - 1 - step).astype(np.int32)), size - 1)
        return jnp.where(is_past(jnp.maximum(probe - 1, 0)), index, probe)

    return lax.fori_loop(0, steps, halve, jnp.zeros(shape, np.int32))
