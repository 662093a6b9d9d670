"""Weighted draws with replacement, and resampling."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._backend import Method
from jaxfix._plain import floats, masses, streams, words
from jaxfix._plain.masses import Intervals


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
    x = floats.widened(weights)
    intervals, fault = Intervals.of(masses.relative_weights(x, log)), masses.fault_of(x, log)
    indices = _METHODS[Method(method)](intervals, streams.stream_of(key, position), draws)
    return [masses.unless_bad(indices, fault), fault]


def _in_strata(intervals: Intervals, offsets: words.Words, draws: int) -> Array:
    """Point j is (j total + offset) / draws. Multiplying the ends instead keeps it exact."""
    starts = words.times((jnp.arange(draws, dtype=np.uint32),), intervals.total)
    ends = words.times(intervals.ends, words.constant(draws))
    return masses.classes_at(ends, words.plus(starts, offsets))


def _systematic(intervals: Intervals, stream: Array, draws: int) -> Array:
    return _in_strata(intervals, streams.below(stream, intervals.total, 1), draws)


def _stratified(intervals: Intervals, stream: Array, draws: int) -> Array:
    return _in_strata(intervals, streams.below(stream, intervals.total, draws), draws)


def _sorted(intervals: Intervals, stream: Array, draws: int) -> Array:
    return jnp.sort(intervals.draw(stream, draws), stable=False)


def _residual(intervals: Intervals, stream: Array, draws: int) -> Array:
    """With mass * draws = copies * total + rest, a class gets its copies outright."""
    shares = words.times(intervals.masses(), words.constant(draws))

    def mass_of(copies: Array) -> words.Words:
        return words.times((copies.astype(np.uint32),), intervals.total)

    copies = words.bisect(draws + 1, shares[0].shape, lambda n: words.less(shares, mass_of(n + 1)))
    rests = words.to_float(words.minus(shares, mass_of(copies)))
    slots, filled = jnp.arange(draws, dtype=np.int32), jnp.cumsum(copies)
    outright = masses.classes_at((filled,), (slots,))
    drawn = Intervals.of(rests).draw(stream, draws)
    return jnp.sort(jnp.where(slots < filled[-1], outright, drawn), stable=False)


_METHODS = {
    Method.INDEPENDENT: Intervals.draw,
    Method.SYSTEMATIC: _systematic,
    Method.STRATIFIED: _stratified,
    Method.RESIDUAL: _residual,
    Method.MULTINOMIAL: _sorted,
}
