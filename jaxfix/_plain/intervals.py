"""A row's classes as intervals of the integers, in which a draw is a random point.

Each tile has masses on the scale of its own top, and a gain that brings them to the row's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._plain import batch, floats, masses, streams, words
from jaxfix._plain.masses import MASS_BITS, TILE, Scale, Tiles
from jaxfix._plain.words import Words

Keeps = Callable[[Array, Array], Array | bool]

# Rows of up to so many tiles total at most 2^63. A longer one is shifted down to fit.
_UNSHIFTED_TILES = 2**21 // TILE


def keeps_all(x: Array, index: Array) -> bool:
    return True


class Points(NamedTuple):
    """At `numerators / denominator`. Multiplying the ends instead of dividing keeps them exact."""

    numerators: Words
    denominator: int = 1

    @classmethod
    def independent(cls, fractions: Words, total: Words) -> "Points":
        return cls(streams.below(fractions, total))

    @property
    def count(self) -> Any:
        return self.numerators[0].size

    def precede(self, ends: Words) -> Array:
        """`ends` has the points' axis last, or broadcasts along it."""
        if self.denominator > 1:
            ends = words.times(ends, words.constant(self.denominator))
        return words.less(self.numerators, ends)

    def search(self, ends: Words) -> Array:
        """The first of a list of ends that each point precedes, or the last."""
        return words.bisect(ends[0].size, (self.count,), lambda i: self.precede(words.at(ends, i)))

    def compare(self, ends: Words) -> Array:
        """The same in one pass, for ends of shape `[size, points or 1]`."""
        passed = (~self.precede(ends)).sum(axis=0, dtype=np.int32)
        return jnp.minimum(passed, len(ends[0]) - 1)


class RowSums(NamedTuple):
    """Where each tile ends, after a `shift` down."""

    top: Array
    shift: Array
    ends: Words

    @classmethod
    def of(cls, scale: Scale, tops: Array, tile_masses: Words) -> "RowSums":
        row = cls(scale.top(tops), jnp.int32(0), ())
        if tops.size > _UNSHIFTED_TILES:
            low, high = row.rescaled(scale, tops, tile_masses)
            _, coarse = words.total((low >> 12 | high << 20, high >> 12))
            row = row._replace(shift=jnp.maximum(13 - lax.clz(coarse).astype(np.int32), 0))
        return row._replace(ends=words.running_sums(row.rescaled(scale, tops, tile_masses)))

    @property
    def total(self) -> Words:
        return tuple(word[-1] for word in self.ends)

    @property
    def unit(self) -> Array:
        """The mass of a relative weight of 1."""
        return floats.scaled(jnp.float32(1), MASS_BITS - self.shift)

    @property
    def excess(self) -> Array:
        """How far the sum of the relative weights of logits is above the top's own 1."""
        return words.to_float(words.minus(self.total, words.from_float(self.unit))) / self.unit

    def rescaled(self, scale: Scale, tops: Array, sums: Words) -> Words:
        """Sums within tiles, on the row's scale and rounded down."""
        gains = scale.factors(tops, self.top) * (self.unit * 2.0 ** (63 - MASS_BITS))
        return words.times(words.shifted(sums, 1), words.from_float(gains))[2:]

    def start_of(self, tile: Array) -> Words:
        before = words.at(self.ends, jnp.maximum(tile - 1, 0))
        return tuple(jnp.where(tile > 0, word, 0) for word in before)


class Intervals(NamedTuple):
    """`keeps` says which logits a filter leaves, given their indices too."""

    tiles: Tiles
    keeps: Keeps
    row: RowSums

    @classmethod
    def of(cls, tiles: Tiles, keeps: Keeps = keeps_all) -> "Intervals":
        weights = tiles.scale.relative(tiles.values, tiles.tops[:, None])
        sums = masses.total(jnp.where(keeps(tiles.values, tiles.classes_in()), weights, 0))
        return cls(tiles, keeps, RowSums.of(tiles.scale, tiles.tops, sums))

    def ends(self) -> Words:
        """Class i owns the integers from `ends[i - 1]` up to `ends[i]`."""
        tile = lax.iota(np.int32, self.tiles.tops.size)
        ends = self._ends_in(tile, self.tiles.values, self.tiles.tops)
        return tuple(word.ravel() for word in ends)

    def draw(self, fractions: Words) -> Array:
        return self.classes_at(Points.independent(fractions, self.row.total))

    def classes_at(self, points: Points) -> Array:
        """A few points look into their own tiles alone."""
        if batch.lookups(points.count) > min(self.tiles.values.shape):
            return points.search(self.ends())
        tile = points.compare(tuple(word[:, None] for word in self.row.ends))
        ends = self._ends_in(tile, *words.at((self.tiles.values, self.tiles.tops), tile))
        return tile * self.tiles.values.shape[1] + points.compare(tuple(word.T for word in ends))

    def _ends_in(self, tile: Array, x: Array, tops: Array) -> Words:
        scale, kept = self.tiles.scale, self.keeps(x, self.tiles.classes_in(tile))
        sums = masses.running_sums(jnp.where(kept, scale.relative(x, tops[:, None]), 0))
        starts = self.row.start_of(tile[:, None])
        return words.plus(starts, self.row.rescaled(scale, tops[:, None], sums))
