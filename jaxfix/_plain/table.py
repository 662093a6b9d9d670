"""A weight table, in the stored format of jaxfix/_table/kernels.py.

Sums of weights equal the kernels' bit for bit. Those of logits differ by the rounding of `exp`.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._backend import Fault, Method
from jaxfix._plain import floats, masses, streams, words
from jaxfix._plain.draws import points
from jaxfix._plain.intervals import Points, RowSums
from jaxfix._plain.masses import TILE, Scale
from jaxfix._plain.words import Words

_RUN = 16
_RUNS = TILE // _RUN


def build(weights: Array, *, log: bool, **_: Any) -> list[Array]:
    scale = Scale(log)
    run_ends, records = _tile_sums(scale, scale.tiled(floats.widened(weights)))
    return [run_ends.ravel(), records.ravel(), *_row_sums(scale, records.ravel(), weights.dtype)]


def update(
    indices: Array,
    values: Array,
    weights: Array,
    run_ends: Array,
    tiles: Array,
    *,
    log: bool,
    **_: Any,
) -> list[Array]:
    size, scale = weights.size, Scale(log)
    indices = jnp.where((indices >= 0) & (indices < size), indices, size).astype(np.int32)
    # A scatter may write repeated indices in any order.
    indices, values = lax.sort_key_val(indices, values)
    is_last = indices != jnp.append(indices, np.int32(size))[1:]
    weights = weights.at[jnp.where(is_last, indices, size)].set(values, mode="drop")
    if isinstance(indices.size, int) and indices.size * TILE >= size:
        return [weights, *build(weights, log=log)]

    def stored(leaf: Array, sums: Array) -> Array:
        return leaf.reshape(-1, sums.shape[1]).at[touched].set(sums).ravel()

    touched = jnp.minimum(indices, size - 1) // TILE
    new_ends, records = _tile_sums(scale, _read(scale, weights, touched * TILE, TILE))
    tiles = stored(tiles, records)
    return [weights, stored(run_ends, new_ends), tiles, *_row_sums(scale, tiles, weights.dtype)]


def sample(
    key: Array,
    position: Array,
    *,
    draws: int,
    dtype: np.dtype,
    log: bool,
    method: int,
    reports: int,
    **leaves: Array,
) -> list[Array]:
    table = _Table(Scale(log), **leaves)
    row, stream = table.row, streams.stream_of(key, position)
    indices, agree = table.classes_at(points(Method(method), stream, row.total, draws))
    fault = table.reader.fault(row.top)
    is_sound = jnp.where(fault == Fault.NONE.value, agree, table.holds_its_top())
    fault = jnp.where(is_sound, fault, np.uint8(Fault.STALE_SUMS.value))
    return [masses.unless_bad(indices, fault), fault]


def probability(indices: Array, *, log: bool, **leaves: Array) -> list[Array]:
    table = _Table(Scale(log), **leaves)
    row, x = table.row, floats.widened(table.weights.take(indices, mode="clip"))
    odds = table.reader.relative(x, row.top) * (row.unit / words.to_float(row.total))
    odds = jnp.where((indices >= 0) & (indices < table.weights.size), odds, floats.NAN)
    return [masses.unless_bad(odds, table.reader.fault(row.top), np.nan)]


class _Table(NamedTuple):
    reader: Scale
    weights: Array
    run_ends: Array
    tiles: Array
    tile_ends: Array
    scale: Array

    @property
    def row(self) -> RowSums:
        top = _value(self.reader, tuple(self.scale[1:]), self.weights.dtype)
        return RowSums(top, self.scale[0].astype(np.int32), _unpacked(self.tile_ends, 2))

    def classes_at(self, points: Points) -> tuple[Array, Array]:
        """Also whether the weights that each point met agree with their sums."""
        row, reader = self.row, self.reader
        tile = points.search(row.ends)
        start, record = row.start_of(tile), _entry(self.tiles, tile, 4)
        tops = _value(reader, record[2:], self.weights.dtype)

        def on_row(sums: Words) -> Words:
            return words.plus(start, row.rescaled(reader, tops, sums))

        def end_of(run: Array) -> Words:
            sums = _entry(self.run_ends, tile * _RUNS + jnp.maximum(run, 0), 2)
            return tuple(jnp.where(run < 0, 0, word) for word in sums)

        run = words.bisect(_RUNS, tile.shape, lambda run: points.precede(on_row(end_of(run))))
        first = tile * TILE + run * _RUN
        x = _read(reader, self.weights, first, _RUN)
        own = masses.running_sums(reader.relative(x, tops[:, None]))
        sums = words.plus(end_of(run - 1), tuple(word.T for word in own))
        place = points.compare(on_row(sums))
        # A maximum may flush a subnormal logit, so those are compared as floats, which flush too.
        top = reader.top(x)
        agree = (
            words.equal(tuple(word[-1] for word in sums), end_of(run))
            & words.equal(on_row(end_of(jnp.int32(_RUNS - 1))), words.at(row.ends, tile))
            & (top <= tops if reader.log else reader.rank(top) <= reader.rank(tops))
            & (reader.is_present(x) & (lax.iota(np.int32, _RUN) == place[:, None])).any(axis=1)
        )
        return first + place, agree

    def holds_its_top(self) -> Array:
        """Whether a row that its sums call bad or empty has the value that made it so."""
        tops = _value(self.reader, _unpacked(self.tiles, 4)[2:], self.weights.dtype)
        tile = lax.argmax(self.reader.rank(tops), 0, np.int32)
        x = _read(self.reader, self.weights, tile[None] * TILE, TILE)
        return self.reader.rank(self.reader.top(x[0])) == self.reader.rank(self.row.top)


def _tile_sums(scale: Scale, tiles: Array) -> tuple[Array, Array]:
    """Each tile's words of the leaves `run_ends` and `tiles`."""
    tops = scale.top(tiles)
    relative = masses.unless_bad(
        scale.relative(tiles, tops[:, None]), scale.fault(tops)[:, None], 0
    )
    ends = words.running_sums(masses.total(relative.reshape(-1, _RUNS, _RUN)))
    records = jnp.stack([*(word[:, -1] for word in ends), *_rank_words(scale, tops)], axis=1)
    return jnp.stack(ends, axis=2).reshape(-1, 2 * _RUNS), records


def _row_sums(scale: Scale, tiles: Array, dtype: np.dtype) -> list[Array]:
    """The leaves `tile_ends` and `scale`."""
    records = _unpacked(tiles, 4)
    row = RowSums.of(scale, _value(scale, records[2:], dtype), records[:2])
    fault, rank = scale.fault(row.top), _rank_words(scale, row.top)
    shift = masses.unless_bad(row.shift, fault, 0).astype(np.uint32)
    ends = masses.unless_bad(jnp.stack(row.ends, axis=1), fault, 0)
    return [ends.ravel(), jnp.stack([shift, *rank[: row.top.dtype.itemsize // 4]])]


def _read(scale: Scale, weights: Array, firsts: Array, count: int) -> Array:
    """`count` values from each first class on, with no padded copy of the row."""
    index = firsts[:, None] + lax.iota(np.int32, count)
    x = floats.widened(weights.take(index, mode="clip"))
    return jnp.where(index < weights.size, x, scale.absent)


def _unpacked(leaf: Array, size: int) -> Words:
    return tuple(leaf.reshape(-1, size).T)


def _entry(leaf: Array, index: Array, size: int) -> Words:
    return tuple(words.at((leaf,), size * index + word)[0] for word in range(size))


def _rank_words(scale: Scale, x: Array) -> Words:
    rank = scale.rank(x)
    return rank.astype(np.uint32), (rank >> 16 >> 16).astype(np.uint32)


def _value(scale: Scale, rank: Words, dtype: np.dtype) -> Array:
    if dtype != np.float64:
        return scale.value(rank[0])
    return scale.value(rank[0].astype(np.uint64) | rank[1].astype(np.uint64) << 32)
