"""Weights and logits as integer masses, as core/sampling/masses.h defines them.

A float32 running sum would skip small classes, and give a class of weight 0 an interval.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._backend import Fault
from jaxfix._plain import floats, words
from jaxfix._plain.words import Words

TILE = 512
MASS_BITS = 41

# A tile's sum of digits this wide fits an int32, so it needs no carries.
_DIGIT_BITS = 21
_ROUNDER = np.float32(1.5 * 2**23)


class Scale(NamedTuple):
    """Reads weights, or with `log` logits, against the largest of them: their `top`."""

    log: bool
    shrink: Array | int = 1
    rate: Array | int = 1

    @classmethod
    def at(cls, temperature: Array, dtype: np.dtype) -> "Scale":
        """With `shrink`, no difference of logits overflows early. Both are finite and positive."""
        info, is_infinite = jnp.finfo(dtype), temperature == np.inf
        tiny = np.array(2.0 ** (info.minexp * 3 // 4), dtype)
        shrink = jnp.where(temperature > 1, np.float32(1 / 16), 1).astype(dtype)
        # XLA would round a quotient by the shapes, and a reciprocal by whether it is a constant.
        rate = jnp.minimum(1 / lax.optimization_barrier(abs(temperature * shrink)), info.max)
        return cls(True, jnp.where(is_infinite, tiny, shrink), jnp.where(is_infinite, tiny, rate))

    @property
    def absent(self) -> np.float32:
        return -floats.INFINITY if self.log else np.float32(0)

    def padded(self, x: Array, classes: int) -> Array:
        padding = [(0, 0, 0)] * (x.ndim - 1) + [(0, classes - x.shape[-1], 0)]
        return lax.pad(x, jnp.asarray(self.absent, x.dtype), padding)

    def tiled(self, x: Array, width: int = TILE) -> Array:
        return self.padded(x, x.size + -x.size % width).reshape(-1, width)

    def rank(self, x: Array) -> Array:
        """Unsigned integers in the values' order, with every bad value above every good one."""
        bits = x.view(f"u{x.dtype.itemsize}")
        ranks = floats.ordered(x) if self.log else bits
        ranks = jnp.where(floats.is_zero(x), floats.sign_bit(bits) * self.log, ranks)
        return jnp.where(jnp.isnan(x), ~jnp.zeros_like(bits), ranks)

    def value(self, rank: Array) -> Array:
        dtype = np.dtype(f"f{rank.dtype.itemsize}")
        return floats.from_ordered(rank, dtype) if self.log else rank.view(dtype)

    def top(self, x: Array) -> Array:
        """Along the last axis. It is bad if any value is."""
        if self.log:
            return lax.reduce(x, np.array(-np.inf, x.dtype), _larger, [x.ndim - 1])
        return self.value(self.rank(x).max(axis=-1))

    def is_present(self, x: Array) -> Array:
        return x != -np.inf if self.log else ~floats.is_zero(x)

    def fault(self, top: Array) -> Array:
        return first_fault(
            (jnp.isnan(top), Fault.NAN),
            (~self.is_present(top), Fault.NO_MASS),
            (jnp.signbit(top) & (not self.log), Fault.NEGATIVE),
            (top == np.inf, Fault.INFINITE),
        )

    def depths(self, x: Array, top: Array) -> Array:
        """(x - top) / temperature."""
        top = jnp.maximum(top, jnp.finfo(top.dtype).min)
        # The minimum keeps the product from fusing with an addition in some programs only.
        return jnp.minimum((x * self.shrink - top * self.shrink) * self.rate, 0)

    def relative(self, x: Array, top: Array) -> Array:
        """float32 weights, of which the top's is 1, or without `log` from 1 to 2."""
        if self.log:
            return jnp.exp(self.depths(x, top).astype(np.float32))
        return near_one(x, top).astype(np.float32)

    def factors(self, tops: Array, top: Array) -> Array:
        """What brings weights that are relative to `tops` to the scale of `top`."""
        if self.log:
            return self.relative(tops, top)
        octaves = floats.split(tops)[1] - floats.split(top)[1]
        return floats.scaled(jnp.ones_like(tops, np.float32), octaves)


class Tiles(NamedTuple):
    """A padded row of widened values, with each tile's top and the row's."""

    scale: Scale
    values: Array
    tops: Array
    top: Array

    @classmethod
    def of(cls, scale: Scale, x: Array) -> "Tiles":
        values = scale.tiled(x, min(x.size, TILE))
        # Or XLA reads the row again for its top.
        tops = lax.optimization_barrier(scale.top(values))
        return cls(scale, values, tops, scale.top(tops))

    def classes_in(self, tile: Array | None = None) -> Array:
        """The indices of the classes of some tiles, or of all."""
        count, width = self.values.shape
        tile = lax.iota(np.int32, count) if tile is None else tile
        return tile[:, None] * width + lax.iota(np.int32, width)


def _larger(a: Array, b: Array) -> Array:
    """Or a NaN, which XLA's own reduction to a maximum can drop."""
    return lax.select((a > b) | (a != a), a, b)


def near_one(x: Array, top: Array) -> Array:
    """Weights times the power of two that brings their top to between 1 and 2."""
    fraction, exponent = floats.split(x)
    return jnp.where(floats.is_zero(x), 0, floats.scaled(fraction, exponent - floats.split(top)[1]))


def digits(relative: Array, count: int = 2) -> list[Array]:
    """The mass nearest to `relative * 2**MASS_BITS`, as signed digits, the highest first.

    Each digit past the second makes it finer. An addition rounds far faster than a conversion.
    """
    rest, found = relative * 2.0 ** (MASS_BITS - _DIGIT_BITS), []
    for _ in range(count):
        found.append(floats.bits_of(rest + _ROUNDER) - _ROUNDER.view(np.int32))
        rest = (rest - found[-1].astype(np.float32)) * 2.0**_DIGIT_BITS
    return found


def from_digits(sums: list[Array]) -> Words:
    """The mass of some digits, or of sums of up to a tile of them, in as many words."""

    def append(mass: Words, digit: Array) -> Words:
        sign = (digit >> 31).astype(np.uint32)
        extended = digit.astype(np.uint32), *[sign] * (len(sums) - 1)
        return words.plus(words.shifted(mass, _DIGIT_BITS), extended)

    first = sums[0].astype(np.uint32)
    return functools.reduce(append, sums[1:], (first, *[np.uint32(0)] * (len(sums) - 1)))


def total(relative: Array) -> Words:
    """The mass along the last axis, which is no longer than a tile."""
    return from_digits([digit.sum(axis=-1, dtype=np.int32) for digit in digits(relative)])


def running_sums(relative: Array, count: int = 2) -> Words:
    """Of the masses along the last axis, which is no longer than a tile."""
    return from_digits(list(words.cumsum(jnp.stack(digits(relative, count)))))


def first_fault(*cases: tuple[Array, Fault], otherwise: Array | int = Fault.NONE.value) -> Array:
    code = jnp.asarray(otherwise, np.uint8)
    for holds, fault in reversed(cases):
        code = jnp.where(holds, np.uint8(fault.value), code)
    return code


def unless_bad(values: Array, fault: Array, instead: float = -1) -> Array:
    return jnp.where(fault == Fault.NONE.value, values, jnp.full_like(values, instead))
