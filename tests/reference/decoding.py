"""The decoding step on one valid row: its kept set, log-probabilities and draws."""

import math

import numpy as np

from tests.reference import sampling, streams
from tests.reference.elementary import exponential, natural_log
from tests.reference.sampling import MASS_BITS, logit_weights, widened

CERTAIN = 2**51


def ranking(x):
    return np.argsort(-x, kind="stable")


def kept_logits(row, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0, ties="keep"):
    """The widened logits, with -inf in place of those that are cut."""
    x = widened(row).copy()
    order, n = ranking(x), len(x)
    if np.float32(temperature) == 0:
        x[order[1:]] = -np.inf
        return x
    if ties == "keep":
        return sampling.filtered(x, temperature, top_k, top_p, min_p)
    if top_k > 0:
        x[order[top_k:]] = -np.inf
    if np.float32(top_p) < 1:
        through = sampling.nucleus_masses(x[order], temperature).cumsum()
        budget = max(math.ceil(float(np.float32(top_p)) * float(through[-1])), 1)
        x[order[np.searchsorted(through, np.uint64(budget)) + 1 : n]] = -np.inf
    return sampling.filtered(x, temperature, min_p=min_p)


def total_weight(kept, temperature):
    """The sum of exp((x - top) / temperature), from the masses that a draw uses."""
    ends, shift = sampling.shifted_ends(kept, True, temperature)
    return math.ldexp(float(ends[-1]), shift - MASS_BITS)


def logprobs(row, temperature=1.0, **filters):
    """Of every class."""
    kept, temperature = kept_logits(row, temperature, **filters), float(np.float32(temperature))
    with np.errstate(all="ignore"):
        depths = (0.5 * np.float64(kept) - 0.5 * np.float64(kept.max() + 0)) / temperature * 2
        values = np.float32(depths - natural_log(total_weight(kept, temperature)))
    return np.where(kept > -np.inf, values if temperature else 0, -np.inf).astype(np.float32)


def top_logprobs(row, n, temperature=1.0):
    tokens = ranking(widened(row))[:n]
    return logprobs(row, temperature)[tokens], tokens


def sample_cdf(stream, row, temperature=1.0, **filters):
    kept = kept_logits(row, temperature, **filters)
    top_k, top_p = filters.get("top_k", 0), np.float32(filters.get("top_p", 1))
    if top_p < 1 and not 0 < top_k < len(row) and len(row) > 4096:
        ends = sampling.class_ends(row, True, temperature)
        for trial in sampling.with_replacement(stream, ends, 4, streams.TRIAL):
            if kept[trial] > -np.inf:
                return trial
    return sampling.with_replacement(stream, sampling.class_ends(kept, True, temperature), 1)[0]


def gumbel_words(stream, classes):
    block, place = np.divmod(np.arange(classes, dtype=np.uint64), 8)
    coarse = stream.words32(streams.GUMBEL_HIGH, classes // 2 + 1).astype("<u4").view("<u2")
    fine = stream.blocks(streams.GUMBEL_LOW, block, place)
    return coarse[:classes].astype(np.uint64) << 48 | (fine[:, 1] << 32 | fine[:, 0]) >> 16


def finishing_times(words, kept, temperature):
    weights = logit_weights(kept, kept.max(), temperature, octaves=64)
    return np.where(weights >= 2.0**-22, np.float32(exponential(words)) / weights, np.inf)


def sample_gumbel(stream, row, temperature=1.0, **filters):
    kept = kept_logits(row, temperature, **filters)
    return np.argmin(finishing_times(gumbel_words(stream, len(row)), kept, temperature))


def probabilities(row, temperature=1.0, **filters):
    """Out of CERTAIN, in float32."""
    kept = kept_logits(row, temperature, **filters)
    gain = np.float32(CERTAIN / 2**MASS_BITS / total_weight(kept, temperature))
    return logit_weights(kept, kept.max(), temperature, octaves=64) * gain


def masses(x):
    return np.rint(np.float64(x)).astype(np.uint64)


def draft_odds(p, q, token):
    """A draft is accepted in `hits` cases of `cases`. If not, `left` is drawn from."""
    if q is None or masses(q[token]) == 0:
        q = np.float32(CERTAIN) * (np.arange(len(p)) == token)
    left = masses(np.maximum(p - q, 0))
    return int(masses(p[token])), int(masses(q[token])), left if left.any() else masses(p)


def verify_draft(stream, drafts, draft_rows, target_rows, **settings):
    """The emitted tokens, for drafts with no padding."""
    words = stream.words64(streams.ACCEPT, len(drafts)).tolist()
    for i, token in enumerate([*drafts, None]):
        p = probabilities(target_rows[i], **settings)
        if token is None:
            left = masses(p)
            break
        q = None if draft_rows is None else probabilities(draft_rows[i], **settings)
        hits, cases, left = draft_odds(p, q, token)
        if words[i] * cases >> 64 >= hits:
            break
    last = sampling.with_replacement(stream, left.cumsum(), i + 1, streams.RESIDUAL)[i]
    return [*drafts[:i], last]
