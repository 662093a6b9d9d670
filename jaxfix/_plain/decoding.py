"""From logits to tokens, and to the logits that the filters leave."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._plain import batch, floats, masses, race, scores, streams
from jaxfix._plain.filters import Filtered, Settings
from jaxfix._plain.words import Words

_SHORTEST_HEAT = 32


def sample_logits(
    key: Array,
    position: Array,
    logits: Array,
    *,
    gumbel: bool,
    dtype: np.dtype,
    logprob: bool,
    **given: Any,
) -> list[Array]:
    row, stream = Filtered(logits, Settings(**given)), streams.stream_of(key, position)
    token = _winner(row, stream) if gumbel else row.draw(streams.random_words(stream, 1))[0]
    value = scores.logprobs(row.tiles.scale, row.x[token], row.tiles.top, jnp.log1p(row.excess))
    fault = row.fault
    return [masses.unless_bad(token, fault), fault, masses.unless_bad(value, fault, np.nan)]


def filter_logits(logits: Array, **given: Any) -> list[Array]:
    row = Filtered(logits, Settings(**given))
    kept = row.cutoff.keeps(row.x, lax.iota(np.int32, logits.size))
    filtered = jnp.where(kept, logits, jnp.full_like(logits, -np.inf))
    return [masses.unless_bad(filtered, row.fault, np.nan), row.fault]


def _winner(row: Filtered, stream: Words) -> Array:
    """Races the classes in heats, short enough that all the keys together hold about one row."""
    size = row.x.size
    width = min(max(-(-size // batch.lookups(1)), _SHORTEST_HEAT), size)

    def heat(best: tuple[Array, Array], start: Array) -> tuple[tuple[Array, Array], None]:
        index = start + lax.iota(np.int32, width)
        weights = row.weights_at(index, lax.dynamic_slice(row.x, [start], [width]))
        times = race.exponential(*streams.words_at(stream, index)) / weights
        return _earlier(best, lax.reduce((times, index), unbeaten, _earlier, [0])), None

    unbeaten: Any = floats.INFINITY, np.int32(0)
    starts = np.minimum(np.arange(0, size, width, dtype=np.int32), size - width)
    return lax.scan(heat, unbeaten, jnp.asarray(starts))[0][1]


def _earlier(a: Any, b: Any) -> tuple[Array, Array]:
    """Of two pairs of a time and a class."""
    wins = (a[0] < b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
    return lax.select(wins, a[0], b[0]), lax.select(wins, a[1], b[1])
