"""Log-probabilities. Their normaliser is an integer sum, so every function gets the same bits."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._plain import filters, floats, masses, words
from jaxfix._plain.filters import Settings


def log_total(weights: Array) -> Array:
    own, unit = masses.masses_of(weights)
    return jnp.log(words.to_float(words.total(own)) / unit)


def logprobs(x: Array, top: Array, log_total: Array, temperature: Array) -> Array:
    """Of kept classes."""
    return (filters.depths(x, top, temperature) - log_total).astype(np.float32)


def kept_set(logits: Array, dtype: Any = None, **given: Any) -> list[Array]:
    """As core/ops/kept_set.h lays it out, but for the float64 normaliser, which is left 0."""
    x, settings = floats.widened(logits), Settings(**given)
    kept, fault = settings.kept(x), settings.fault(x)
    floor = jnp.where(kept, x, floats.INFINITY).min()
    last = jnp.arange(x.size).max(where=kept & (x == floor), initial=0)
    levels = jnp.stack([floor, x.max(), log_total(filters.weights(x, kept, settings.temperature))])
    return [masses.unless_bad(levels, fault, np.nan), jnp.pad(last[None], (0, 2)), fault]


def token_logprobs(
    logits: Array, temperature: Array, levels: Array, words: Array, tokens: Array
) -> list[Array]:
    x, (floor, top, log_total) = floats.widened(logits.take(tokens, mode="clip")), levels
    kept = jnp.where(tokens <= words[0].astype(np.int32), x >= floor, x > floor)
    values = jnp.where(kept, logprobs(x, top, log_total, temperature), -floats.INFINITY)
    is_valid = (tokens >= 0) & (tokens < logits.size) & ~jnp.isnan(top)
    return [jnp.where(is_valid, values, floats.NAN)]


def top_logprobs(logits: Array, temperature: Array, *, count: int, dtype: np.dtype) -> list[Array]:
    x = floats.widened(logits)
    # top_k would put 0 before an earlier -0.
    _, tokens = lax.top_k(jnp.where(x == 0, 0, x), count)
    levels, words, fault = kept_set(logits, temperature=temperature)
    (values,) = token_logprobs(logits, temperature, levels, words, tokens)
    return [values, masses.unless_bad(tokens, fault), fault]
