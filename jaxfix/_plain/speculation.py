"""Speculative sampling. A draft is kept with chance p / q, or else replaced from max(p - q, 0).

Every position is judged, and draws its replacement, as if it were reached. So no row of odds
depends on a key, and keys can share them all.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._backend import Fault, Filter
from jaxfix._plain import masses, streams
from jaxfix._plain.filters import Filtered, Settings
from jaxfix._plain.intervals import Intervals
from jaxfix._plain.masses import Scale, Tiles
from jaxfix._plain.words import Words

# Of a stream: to draw from p, to accept, and to draw from p - q. `sample_logits` uses only 0.
_BRANCHES = np.arange(4, 7, dtype=np.uint32)
_LEAST_PROBABILITY = 2.0**-52


def verify_draft(
    key: Array,
    position: Array,
    draft_tokens: Array,
    draft_logits: Array,
    target_logits: Array,
    *,
    dtype: np.dtype,
    reports: int,
    **given: Any,
) -> list[Array]:
    """Gives the tokens, their count, and the fault at its position."""
    settings, stream = Settings(**given), streams.stream_of(key, position)
    slots, drafts = lax.iota(np.int32, len(target_logits)), jnp.append(draft_tokens, np.int32(-1))

    random = streams.words_at(stream, slots[:, None], jnp.asarray(_BRANCHES))

    def from_model(random: Words, logits: Array) -> tuple[Array, Array, Array]:
        row = Filtered(logits, settings)
        (token,) = row.draw((random[0][:1], random[1][:1]))
        return token, probabilities(row), row.fault

    # One search for both models takes half the launches, and half the time to compile.
    together = len(draft_logits) and (settings.has(Filter.TOP_K) or settings.has(Filter.TOP_P))
    rows = _stacked(target_logits, draft_logits) if together else target_logits
    own = tuple(jnp.pad(x, [(0, len(rows) - len(x)), (0, 0)]) for x in random)
    found = jax.vmap(from_model)(own, rows)
    replacements, p, faults = (x[: slots.size] for x in found)
    # A certain draft is accepted if the target draws it, and otherwise replaced by that draw.
    passes = replacements == drafts
    if len(draft_logits):
        if together:
            q = found[1][slots.size :]
        else:
            q = jax.vmap(lambda logits: probabilities(Filtered(logits, settings)))(draft_logits)
        judged = jax.vmap(_judged)(tuple(x[:-1] for x in random), draft_tokens, p[:-1], q)
        has_odds, passed, has_residual, drawn = (jnp.pad(x, (0, 1)) for x in judged)
        passes = jnp.where(has_odds, passed, passes)
        replacements = jnp.where(has_odds & has_residual, drawn, replacements)

    classes = max(draft_logits.shape[1], target_logits.shape[1])
    outside = masses.first_fault(((drafts < -1) | (drafts >= classes), Fault.DRAFT_TOKEN))
    faults = jnp.where(faults == Fault.NONE.value, outside, faults)
    last = lax.argmin(passes & (faults == Fault.NONE.value), 0, np.int32)
    tokens, fault = jnp.where(slots < last, drafts, -1), faults[last]
    return [
        masses.unless_bad(jnp.where(slots == last, replacements, tokens), fault),
        masses.unless_bad(last + 1, fault, 0),
        jnp.where(slots == last, fault, 0),
    ]


def _stacked(*models: Array) -> Array:
    """In a dtype that holds both, with no mass in the classes that one lacks."""
    dtype, classes = jnp.result_type(*models), max(x.shape[1] for x in models)
    return jnp.concatenate([Scale(log=True).padded(x.astype(dtype), classes) for x in models])


def probabilities(row: Filtered) -> Array:
    """Those with which `sample_logits` draws. A bad row has none."""
    weights = row.weights_at(lax.iota(np.int32, row.x.size), row.x)
    odds = weights * (1 / (1 + row.excess))
    return jnp.where((odds >= _LEAST_PROBABILITY) & (row.fault == Fault.NONE.value), odds, 0)


def _judged(random: Words, token: Array, p: Array, q: Array) -> tuple[Array, ...]:
    """Whether q has the token, whether it passes, whether p - q has mass, and a draw from that."""
    own_p, own_q = (
        jnp.where((token >= 0) & (token < odds.size), odds.take(token, mode="clip"), 0)
        for odds in (p, q)
    )
    uniform = ((random[0][1] >> 8) + 1).astype(np.float32) * 2.0**-24
    taken = lax.pad(q, np.float32(0), [(0, p.size - q.size, 0)])
    left = Intervals.of(Tiles.of(Scale(log=False), jnp.maximum(p - taken, 0)))
    (drawn,) = left.draw((random[0][2:], random[1][2:]))
    return own_q > 0, uniform * own_q <= own_p, left.row.top > 0, drawn
