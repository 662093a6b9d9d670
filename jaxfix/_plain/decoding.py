"""From logits to tokens, and to the logits that the filters leave."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._plain import filters, floats, masses, race, scores, streams
from jaxfix._plain.filters import Settings
from jaxfix._plain.masses import Intervals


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
    x, settings = floats.widened(logits), Settings(**given)
    weights, fault = filters.weights(x, settings.kept(x), settings.temperature), settings.fault(x)
    stream = streams.stream_of(key, position)
    if gumbel:
        times = race.exponential(*streams.words_by_index(stream, x.size))
        token = (times / weights).argmin()
    else:
        (token,) = Intervals.of(weights).draw(stream, 1)
    value = scores.logprobs(x[token], x.max(), scores.log_total(weights), settings.temperature)
    return [masses.unless_bad(token, fault), fault, masses.unless_bad(value, fault, np.nan)]


def filter_logits(logits: Array, **given: Any) -> list[Array]:
    x, settings = floats.widened(logits), Settings(**given)
    fault = settings.fault(x)
    filtered = jnp.where(settings.kept(x), logits, jnp.full_like(logits, -np.inf))
    return [masses.unless_bad(filtered, fault, np.nan), fault]
