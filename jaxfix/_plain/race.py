"""Weighted draws without replacement: the classes in falling order of weight / exponential time.

A score is that ratio with 12 bits of exponent, so that no weight is too small for its odds. It is
compared as two integers, of which the second ends in random bits that break ties.
"""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._backend import Fault
from jaxfix._plain import floats, masses, streams, words
from jaxfix._plain.leaders import leaders
from jaxfix._plain.masses import Scale

# Finite logits lower than this follow the others, in index order.
_DEEPEST = -1024
_EXPONENT_BIAS = 1600
_FINE_BITS = 5
_ABSENT, _TRAILING = 2**23, 2**24

# Short enough that its product with any exponent is exact.
_LN2_HEAD = round(math.log(2) * 2**12) / 2**12


def multinomial_distinct(
    key: Array, position: Array, weights: Array, *, draws: int, log: bool, **_: Any
) -> list[Array]:
    x, scale = floats.widened(weights), Scale(log)
    present, fault = scale.is_present(x), scale.fault(scale.top(x))
    runs = x - x.max() >= _DEEPEST if log else present
    fraction, exponent = split_exponential(x) if log else floats.split(x)
    low, high = streams.random_words(streams.stream_of(key, position), x.size)
    bits = floats.bits_of(fraction.astype(np.float32) / exponential(low, high))

    coarse = (bits >> _FINE_BITS) + ((exponent + _EXPONENT_BIAS) << (23 - _FINE_BITS))
    coarse = jnp.where(runs, coarse, jnp.where(present, np.int32(_TRAILING), np.int32(_ABSENT)))
    fine = bits.astype(np.uint32) << (32 - _FINE_BITS) | low >> _FINE_BITS
    coarse, order = _finishers(coarse, jnp.where(runs, fine, 0), draws)

    indices = masses.unless_bad(jnp.where(coarse == _ABSENT, -1, order), fault)
    too_few = (fault == Fault.NONE.value) & (coarse[-1] == _ABSENT)
    return [indices, masses.first_fault((too_few, Fault.TOO_FEW_CLASSES), otherwise=fault)]


def exponential(low: Array, high: Array) -> Array:
    """An exponential variate from 64 random bits, as precise as float32 in both tails."""
    tail = (words.to_float((low, high >> 1)) + 0.5) * 2.0**-64
    return -jnp.where(high & 1, jnp.log(tail), jnp.log1p(-tail))


def split_exponential(x: Array) -> tuple[Array, Array]:
    """exp(x - max x) as a fraction and a power of two."""
    top = x.max()
    depth = x - top
    # What that subtraction rounded away (Knuth's two-sum): up to 2^-14 at the greatest depth.
    moved = depth - x
    lost = (x - (depth - moved)) - (top + moved)
    exponent = jnp.round(depth / math.log(2))
    rest = (depth - exponent * _LN2_HEAD) + (lost - exponent * (math.log(2) - _LN2_HEAD))
    return jnp.exp(rest), exponent.astype(np.int32)


def _finishers(coarse: Array, fine: Array, count: int) -> tuple[Array, Array]:
    """The coarse scores and the indices of the `count` highest, ties going to the lower index."""
    # Runners' coarse scores seldom tie. To miss a leader, more than count + 16 would have to.
    candidates = 2 * count + 16
    if candidates < coarse.size:
        # Scores order as the floats with their bits do, which are all normal.
        _, order = leaders(lax.bitcast_convert_type(coarse, np.float32), candidates)
        coarse, fine = words.at((coarse, fine), order)
    else:
        order = jnp.arange(coarse.size, dtype=np.int32)
    coarse, _, order = lax.sort((-coarse, ~fine, order), num_keys=3, is_stable=False)
    return -coarse[:count], order[:count]
