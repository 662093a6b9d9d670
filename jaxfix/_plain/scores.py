"""Log-probabilities. Their normaliser is an integer sum, so every function gets the same bits."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._plain import floats, masses
from jaxfix._plain.filters import Cutoff, Filtered, Settings
from jaxfix._plain.leaders import leaders
from jaxfix._plain.masses import Scale


def logprobs(scale: Scale, x: Array, top: Array, log_total: Array) -> Array:
    """Of kept classes."""
    return (scale.depths(x, top) - log_total).astype(np.float32)


def kept_set(logits: Array, *, dtype: np.dtype, entropy: bool, **given: Any) -> list[Array]:
    """As core/ops/kept_set.h lays it out, but for the float64 normaliser, which is left 0."""
    row = Filtered(logits, Settings(**given))
    levels = jnp.stack([row.cutoff.floor, row.tiles.top, jnp.log1p(row.excess)])
    last = jnp.where(jnp.arange(3) == 0, jnp.asarray(row.cutoff.last), 0)
    results = [masses.unless_bad(levels, row.fault, np.nan), last, row.fault]
    return [*results, masses.unless_bad(_entropy(row), row.fault, np.nan)] if entropy else results


def _entropy(row: Filtered) -> Array:
    """Neither term is negative, so nothing cancels."""
    weights = row.weights_at(jnp.arange(row.x.size, dtype=np.int32), row.x)
    depths = jnp.where(weights > 0, row.tiles.scale.depths(row.x, row.tiles.top), 0)
    return jnp.log1p(row.excess) - (weights * depths).sum() / (1 + row.excess)


def token_logprobs(
    logits: Array, temperature: Array, levels: Array, words: Array, tokens: Array
) -> list[Array]:
    x, (floor, top, log_total) = floats.widened(logits.take(tokens, mode="clip")), levels
    kept = Cutoff(floor, words[0].astype(np.int32)).keeps(x, tokens)
    values = logprobs(Scale.at(temperature, x.dtype), x, top, log_total)
    is_valid = (tokens >= 0) & (tokens < logits.size) & ~jnp.isnan(top)
    return [jnp.where(is_valid, jnp.where(kept, values, -floats.INFINITY), floats.NAN)]


def top_logprobs(logits: Array, *, count: int, dtype: np.dtype, **given: Any) -> list[Array]:
    row = Filtered(logits, Settings(**given))
    x, tokens = leaders(row.x, max(count, 1))
    values = logprobs(row.tiles.scale, x, row.tiles.top, jnp.log1p(row.excess))
    values = jnp.where(row.cutoff.keeps(x, tokens), values, -floats.INFINITY)
    return [
        masses.unless_bad(values[:count], row.fault, np.nan),
        masses.unless_bad(tokens[:count], row.fault),
        row.fault,
    ]
