"""Speculative sampling. A draft is kept with chance p / q, or else replaced from max(p - q, 0)."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._backend import Fault
from jaxfix._plain import filters, floats, masses, streams, words
from jaxfix._plain.filters import Settings
from jaxfix._plain.masses import Intervals

# No class has this index, so `sample_logits` takes nothing from this branch of a stream.
_BRANCH = np.uint32(2**32 - 1)


def verify_draft(
    key: Array,
    position: Array,
    draft_tokens: Array,
    draft_logits: Array,
    target_logits: Array,
    *,
    dtype: np.dtype,
    **given: Any,
) -> list[Array]:
    positions, classes = target_logits.shape
    slots, drafts = jnp.arange(positions), jnp.append(draft_tokens, np.int32(-1))
    length = (drafts == -1).argmax()
    of_each_row = jax.vmap(functools.partial(probabilities, settings=Settings(**given)))
    (p, target_faults), (q, draft_faults) = of_each_row(target_logits), of_each_row(draft_logits)

    def at_drafts(odds: Array) -> Array:
        return jax.vmap(lambda row, token: row.take(token, mode="clip"))(odds, drafts)

    # With no model, and at the last position, there is no mass.
    missing = positions - len(q)
    q, draft_faults = jnp.pad(q, ((0, missing), (0, 0))), jnp.pad(draft_faults, (0, missing))
    is_certain = at_drafts(q) == 0
    stream = jax.random.fold_in(streams.stream_of(key, position), _BRANCH)
    uniform = (streams.words_by_index(stream, positions)[0] >> 8).astype(np.float32) * 2.0**-24
    passes = uniform * jnp.where(is_certain, 1, at_drafts(q)) < at_drafts(p)
    accepted = (passes & (slots < length)).argmin()

    taken = jnp.where(is_certain[accepted], jnp.arange(classes) == drafts[accepted], q[accepted])
    left = jnp.maximum(p[accepted] - taken, 0)
    left = jnp.where((accepted < length) & left.any(), left, p[accepted])
    intervals = Intervals.of(masses.relative_weights(left, log=False))
    (last,) = intervals.draw(jax.random.fold_in(stream, _BRANCH), 1)
    tokens = jnp.where(slots < accepted, drafts, jnp.where(slots == accepted, last, -1))

    outside = masses.first_fault(((drafts < 0) | (drafts >= classes), Fault.DRAFT_TOKEN))
    faults = jnp.stack([target_faults, draft_faults, outside], axis=1)
    fault = _first_that_counts(faults, length)
    return [masses.unless_bad(tokens, fault), masses.unless_bad(accepted + 1, fault, 0), fault]


def probabilities(logits: Array, settings: Settings) -> tuple[Array, Array]:
    """Those with which `sample_logits` draws, and the row's fault."""
    x = floats.widened(logits)
    own, _ = masses.masses_of(filters.weights(x, settings.kept(x), settings.temperature))
    return words.to_float(own) / words.to_float(words.total(own)), settings.fault(x)


def _first_that_counts(faults: Array, length: Array) -> Array:
    """Of each position's faults, the target's first. That alone counts where the draft ends."""
    counted = jnp.where(jnp.arange(faults.size) <= length * faults.shape[1], faults.ravel(), 0)
    return counted[(counted != Fault.NONE.value).argmax()]
