"""Rows of weights or logits as integer masses, whose sums are exact.

A float32 running sum would skip small classes, and give a class of weight 0 an interval.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._backend import Fault
from jaxfix._plain import floats, streams, words
from jaxfix._plain.words import Words

# A row's masses total about 2^61 to 2^62, so none is left 64 below the top logit.
_TOTAL_EXPONENT = 61


def first_fault(*cases: tuple[Array, Fault], otherwise: Array | int = Fault.NONE.value) -> Array:
    code = jnp.asarray(otherwise, np.uint8)
    for holds, fault in reversed(cases):
        code = jnp.where(holds, np.uint8(fault.value), code)
    return code


def is_present(x: Array, log: bool) -> Array:
    return x != -np.inf if log else ~floats.is_zero(x)


def fault_of(x: Array, log: bool) -> Array:
    present = is_present(x, log)
    negative = [] if log else [((present & jnp.signbit(x) & ~jnp.isnan(x)).any(), Fault.NEGATIVE)]
    return first_fault(
        *negative,
        (jnp.isnan(x).any(), Fault.NAN),
        ((x == np.inf).any(), Fault.INFINITE),
        (~present.any(), Fault.NO_MASS),
    )


def relative_weights(x: Array, log: bool) -> Array:
    """The largest is from 1 to 2."""
    if log:
        return jnp.exp((x - x.max()).astype(np.float32))
    present = is_present(x, log)
    fraction, exponent = floats.split(x)
    top = exponent.max(where=present, initial=jnp.finfo(x.dtype).minexp * 2)
    return jnp.where(present, floats.scaled(fraction, exponent - top), 0)


def masses_of(relative: Array) -> tuple[Words, Array]:
    """Also gives the mass of a weight of 1."""
    relative = relative.astype(np.float32)
    unit = floats.scaled(jnp.float32(1), _TOTAL_EXPONENT - floats.split(relative.sum())[1])
    return words.from_float(relative * unit), unit


class Intervals(NamedTuple):
    """Class i owns the integers from `ends[i - 1]` up to `ends[i]`."""

    ends: Words

    @classmethod
    def of(cls, relative: Array) -> "Intervals":
        return cls(words.running_sums(masses_of(relative)[0]))

    @property
    def total(self) -> Words:
        return tuple(word[-1] for word in self.ends)

    def masses(self) -> Words:
        return words.minus(self.ends, tuple(jnp.pad(word[:-1], (1, 0)) for word in self.ends))

    def draw(self, stream: Array, count: int) -> Array:
        return classes_at(self.ends, streams.below(stream, self.total, count))


def classes_at(ends: Words, points: Words) -> Array:
    """The first class that ends after each point."""
    return words.bisect(
        ends[0].size, points[0].shape, lambda i: words.less(points, words.at(ends, i))
    )


def unless_bad(values: Array, fault: Array, instead: float = -1) -> Array:
    return jnp.where(fault == Fault.NONE.value, values, jnp.full_like(values, instead))
