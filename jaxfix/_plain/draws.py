"""Weighted draws with replacement, and resampling."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._backend import Method
from jaxfix._plain import floats, masses, streams, words
from jaxfix._plain.intervals import Intervals, Points
from jaxfix._plain.masses import Scale, Tiles
from jaxfix._plain.words import Words

# The relative bound on the odds.
_TOLERANCE = 2.0**-17


def multinomial(
    key: Array,
    position: Array,
    weights: Array,
    *,
    draws: int,
    log: bool,
    method: int = Method.INDEPENDENT.value,
    **_: Any,
) -> list[Array]:
    tiles = Tiles.of(Scale(log), floats.widened(weights))
    intervals = Intervals.of(tiles)
    stream, fault = streams.stream_of(key, position), tiles.scale.fault(tiles.top)
    if method == Method.RESIDUAL.value:
        indices = _residual(intervals, stream, draws)
    else:
        indices = intervals.classes_at(points(Method(method), stream, intervals.row.total, draws))
    if Method(method) in (Method.RESIDUAL, Method.MULTINOMIAL):
        indices = jnp.sort(indices, stable=False)
    return [masses.unless_bad(indices, fault), fault]


def points(method: Method, stream: Words, total: Words, draws: int) -> Points:
    """In strata, point j is (j total + offset) / draws."""
    fractions = streams.random_words(stream, 1 if method == Method.SYSTEMATIC else draws)
    offsets = Points.independent(fractions, total)
    if method not in (Method.SYSTEMATIC, Method.STRATIFIED):
        return offsets
    starts = words.times((lax.iota(np.uint32, draws),), total)
    return Points(words.plus(starts, offsets.numerators), draws)


def _residual(intervals: Intervals, stream: Words, draws: int) -> Array:
    """With mass * draws = copies * total + rest, a class gets its copies outright."""
    ends, total = intervals.ends(), intervals.row.total
    own = words.minus(ends, tuple(jnp.pad(word[:-1], (1, 0)) for word in ends))
    shares = words.times(own, words.constant(draws))

    def mass_of(copies: Array) -> Words:
        return words.times((copies.astype(np.uint32),), total)

    copies = words.bisect(draws + 1, shares[0].shape, lambda n: words.less(shares, mass_of(n + 1)))
    rests = words.to_float(words.minus(shares, mass_of(copies))) / words.to_float(total)
    # Rounding may have left a share just short of a whole number.
    is_short = (rests > 0.5) & (1 - rests <= _TOLERANCE * (copies + 1).astype(np.float32))
    is_raised = is_short & (jnp.cumsum(is_short, dtype=np.int32) <= draws - copies.sum())
    slots, filled = lax.iota(np.int32, draws), jnp.cumsum(copies + is_raised)
    left = Intervals.of(Tiles.of(Scale(log=False), jnp.where(is_raised, 0, rests)))
    drawn = left.draw(streams.random_words(stream, draws))
    return jnp.where(slots < filled[-1], Points((slots,)).search((filled,)), drawn)
