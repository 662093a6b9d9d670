"""Which of a row's logits top-k, top-p and min-p keep.

Top-k and top-p each want the strictest cutoff that keeps some amount: of classes, or of mass.
Mostly it lies among the row's leaders. Otherwise it is searched for, a few bits in each pass.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._backend import Fault, Filter
from jaxfix._plain import batch, floats, masses, words
from jaxfix._plain.intervals import Intervals, keeps_all
from jaxfix._plain.leaders import leaders
from jaxfix._plain.masses import Scale, Tiles
from jaxfix._plain.words import Words

_LEADERS = 64
# Counting classes is so cheap that a pass can try more floors than when it weighs them.
_BITS_A_COUNT, _BITS_A_WEIGHING = 3, 2
# In a longer row, the rounding of masses with two digits could add up to more than 2^-21.
_MOST_TWO_DIGIT_CLASSES = 2**21


class Cutoff(NamedTuple):
    """Keeps the logits above `floor`, and those at it up to the class `last`, or with none all."""

    floor: Array
    last: Array | None = None

    def keeps(self, x: Array, index: Array) -> Array:
        if self.last is None:
            return x >= self.floor
        return jnp.where(index <= self.last, x >= self.floor, x > self.floor)

    def replaced(self, where: Array, other: "Cutoff") -> "Cutoff":
        floor = jnp.where(where, other.floor, self.floor)
        if other.last is None:
            return Cutoff(floor)
        own = np.int32(2**31 - 1) if self.last is None else self.last
        return Cutoff(floor, jnp.where(where, other.last, own))


Enough = Callable[[list[Cutoff]], Array]


class Settings(NamedTuple):
    """`filters` says which of the others were given."""

    temperature: Array
    top_k: Array | int = 0
    top_p: Array | int = 1
    min_p: Array | int = 0
    filters: int = 0

    def has(self, bit: Filter) -> bool:
        return bool(self.filters & bit.value)


class Filtered:
    """A row of logits under its settings. The first maximum is always kept."""

    def __init__(self, logits: Array, settings: Settings) -> None:
        self.x = floats.widened(logits)
        self.tiles = tiles = Tiles.of(Scale.at(settings.temperature, self.x.dtype), self.x)
        top_p, min_p = jnp.asarray(settings.top_p), jnp.asarray(settings.min_p)
        self.fault = masses.first_fault(
            (~(settings.temperature >= 0), Fault.TEMPERATURE),
            (~((top_p >= 0) & (top_p <= 1)), Fault.TOP_P),
            (~((min_p >= 0) & (min_p <= 1)), Fault.MIN_P),
            otherwise=tiles.scale.fault(tiles.top),
        )
        cutoff = Cutoff(_lowest(logits.dtype))
        if settings.has(Filter.TOP_K) or settings.has(Filter.TOP_P):
            cutoff = _by_rank(logits, tiles, settings)
        if settings.has(Filter.MIN_P):
            floor = _floor_of_min_p(tiles, min_p, settings.temperature)
            every = None if cutoff.last is None else jnp.int32(logits.size - 1)
            cutoff = cutoff.replaced(floor > cutoff.floor, Cutoff(floor, every))
        # The intervals ignore a temperature of 0, which spares a test of every logit.
        self._keeps = cutoff.keeps if settings.filters else keeps_all
        self._is_greedy, self._first = settings.temperature == 0, _first_maximum(tiles)
        self.cutoff = cutoff.replaced(self._is_greedy, Cutoff(tiles.top, self._first))

    @functools.cached_property
    def _intervals(self) -> Intervals:
        return Intervals.of(self.tiles, self._keeps)

    @property
    def excess(self) -> Array:
        """The sum of the kept weights, less the top's own 1."""
        return jnp.where(self._is_greedy, 0, self._intervals.row.excess)

    def draw(self, fractions: Words) -> Array:
        return jnp.where(self._is_greedy, self._first, self._intervals.draw(fractions))

    def weights_at(self, index: Array, x: Array) -> Array:
        weights = self.tiles.scale.relative(x, self.tiles.top)
        return jnp.where(self.cutoff.keeps(x, index), weights, 0)


def _lowest(dtype: np.dtype) -> Array:
    return floats.widened(jnp.asarray(jnp.finfo(dtype).min, dtype))


def _first_maximum(tiles: Tiles) -> Array:
    tile = lax.argmax(tiles.tops, 0, np.int32)
    return tile * tiles.values.shape[1] + lax.argmax(tiles.values[tile], 0, np.int32)


def _floor_of_min_p(tiles: Tiles, min_p: Array, temperature: Array) -> Array:
    is_likely = tiles.scale.depths(tiles.values, tiles.top) >= jnp.log(min_p)
    floor = jnp.where(is_likely, tiles.values, floats.INFINITY).min()
    # A depth may underflow to 0 though its logit is not the top.
    floor = jnp.where(min_p == 1, tiles.top, floor)
    return jnp.where(temperature == np.inf, -floats.INFINITY, floor)


def _by_rank(logits: Array, row: Tiles, settings: Settings) -> Cutoff:
    size, dtype, first_ties = logits.size, logits.dtype, settings.has(Filter.FIRST_TIES)
    values, indices = leaders(floats.widened(logits), min(_LEADERS, size))
    everything = Cutoff(_lowest(dtype), jnp.int32(size - 1) if first_ties else None)
    (scale, tiles, _, top), index = row, row.classes_in()

    def through_leader(place: Array) -> Cutoff:
        floor, last = words.at((values, indices), place.clip(0, values.size - 1))
        return everything.replaced(floor > -np.inf, Cutoff(floor, last if first_ties else None))

    def or_else(cutoff: Cutoff, needed: Array, search: Callable[[], Cutoff]) -> Cutoff:
        return cutoff if size <= _LEADERS else batch.only_if(needed, search, cutoff)

    search = functools.partial(_search, everything, dtype, size)

    def holds_k(cutoffs: list[Cutoff]) -> Array:
        counts = _sums([cutoff.keeps(tiles, index).astype(np.int32) for cutoff in cutoffs], [0, 1])
        return counts >= k

    cutoff, k = everything, jnp.asarray(settings.top_k)
    has_k = (k > 0) & (k < size)
    if settings.has(Filter.TOP_K):
        cutoff = everything.replaced(has_k, through_leader(k - 1))
        cutoff = or_else(cutoff, has_k & (k > _LEADERS), lambda: search(holds_k, _BITS_A_COUNT))
    if not settings.has(Filter.TOP_P):
        return cutoff

    places = 2 if size <= _MOST_TWO_DIGIT_CLASSES else 3

    def masses_kept(weights: Array, cutoffs: list[Cutoff]) -> Words:
        digits = masses.digits(weights, places)
        kept = [cutoff.keeps(tiles, index) for cutoff in cutoffs]
        sums = _sums([jnp.where(own, digit, 0) for digit in digits for own in kept], [1])
        return words.total(masses.from_digits(jnp.split(sums, places)))

    top_p = jnp.asarray(settings.top_p)
    budget = _share(top_p, masses_kept(scale.relative(tiles, top), [cutoff]))
    short = words.less(masses.running_sums(scale.relative(values, top), places), budget)
    place = short.sum(dtype=np.int32)
    cutoff = cutoff.replaced((top_p < 1) & (place < values.size), through_leader(place))
    # Past the leaders, a short top-k has left only ties with its own floor.
    is_short = has_k & (k <= _LEADERS)
    is_open = (top_p < 1) & (place == values.size) & ~is_short

    def by_mass() -> Cutoff:
        # Or XLA writes them out again in every pass.
        weights = lax.optimization_barrier(scale.relative(tiles, top))
        return search(
            lambda tried: ~words.less(masses_kept(weights, tried), budget), _BITS_A_WEIGHING
        )

    # Under a constant top-k, XLA can then leave the search out.
    return lax.cond(is_short, lambda: cutoff, lambda: or_else(cutoff, is_open, by_mass))


def _sums(terms: list[Array], axes: list[int]) -> Array:
    """Stacked. As one reduction, they read the row once."""
    zeros = [np.int32(0)] * len(terms)
    return jnp.stack(lax.reduce(terms, zeros, lambda a, b: list(map(lax.add, a, b)), axes))


def _share(share: Array, total: Words) -> Words:
    """Rounded up, and never 0."""
    product = words.times(words.from_float(jnp.maximum(share * 2.0**64, 1)), total)
    return words.plus(product, words.constant(2**64 - 1))[2:]


def _search(everything: Cutoff, dtype: np.dtype, size: int, enough: Enough, bits: int) -> Cutoff:
    """The strictest cutoff that keeps `enough`: first the bits of its floor, then of its `last`."""

    def strides(width: int) -> list[int]:
        return [1 << max(left - bits, 0) for left in range(width, 0, -bits)]

    steps = [(stride, 0) for stride in strides(8 * dtype.itemsize)]
    if everything.last is not None:
        steps += [(0, stride) for stride in strides(size.bit_length())]
    lowest = floats.ordered(jnp.asarray(jnp.finfo(dtype).min, dtype))

    def cutoff_at(rank: Array, last: Array) -> Cutoff:
        floor = floats.widened(floats.from_ordered(jnp.maximum(rank, lowest), dtype))
        return Cutoff(floor, None if everything.last is None else last)

    def narrow(state: tuple[Array, Array], step: Array) -> tuple[tuple[Array, Array], None]:
        def moved(times: Array) -> tuple[Array, Array]:
            rise, fall = times.astype(step.dtype) * step
            return state[0] + rise.astype(lowest.dtype), state[1] - fall.astype(np.int32)

        tried = [cutoff_at(*moved(jnp.int32(times))) for times in range(1, 2**bits)]
        return moved(enough(tried).sum()), None

    start = jnp.zeros_like(lowest), jnp.int32(size - 1)
    table = jnp.asarray(np.array(steps, np.promote_types(lowest.dtype, np.uint32)))
    # Counting a turn takes a launch, so each makes two passes.
    return cutoff_at(*lax.scan(narrow, start, table, unroll=2)[0])
