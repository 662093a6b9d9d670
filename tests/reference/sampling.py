"""Weighted draws from one valid row."""

import math
from itertools import accumulate

import numpy as np

from tests.reference import streams
from tests.reference.elementary import (
    LOG2E,
    exp2_near_zero,
    exponent_of,
    exponential,
    natural_log,
)

TILE, MASS_BITS = 512, 41


def widened(row):
    row = np.asarray(row)
    return row if row.dtype == np.float64 else row.astype(np.float32)


def logit_weights(x, top, temperature, octaves=60):
    """exp((x - top) / temperature) * 2^41, in float32."""
    real, temperature = x.dtype.type, np.float32(temperature)
    big = real(2.0**60 if real is np.float32 else 2.0**500)
    tiny = (temperature < 2.0**-100) & (abs(top) < 1 / big)
    prescale = np.where(tiny, big, 1 / big if temperature > 2.0**100 else real(1))
    with np.errstate(all="ignore"):
        slope = np.minimum(real(LOG2E) / (abs(temperature) * prescale), big * big)
        y = np.fmax(((x * prescale - top * prescale) * slope).astype(np.float32), -octaves)
    whole = np.rint(np.float64(y) + MASS_BITS).astype(np.int32)
    return np.ldexp(exp2_near_zero(y - np.float32(whole - MASS_BITS)), whole)


def tiled(row, log):
    padding = (0, -len(row) % TILE)
    return np.pad(widened(row), padding, constant_values=-np.inf if log else 0).reshape(-1, TILE)


def tile_sums(tiles, log, temperature=1.0):
    """Each tile's running sums, the factors that bring them to the row's scale, and its shift."""
    tops = tiles.max(axis=1, keepdims=True)
    if log:
        relative = logit_weights(tiles, tops, temperature)
        factors = np.float64(logit_weights(tops, tops.max(), temperature)) * 2.0**-MASS_BITS
    else:
        relative = np.ldexp(tiles, MASS_BITS - exponent_of(tops)).astype(np.float32)
        factors = np.ldexp(1.0, np.clip(exponent_of(tops) - exponent_of(tops.max()), -60, 0))
    sums = np.rint(np.float64(relative)).cumsum(axis=1)  # Exact: they stay below 2^51.
    coarse = int(((sums[:, -1:] * factors).astype(np.uint64) >> 12).sum())
    return sums, factors, max(coarse.bit_length() - 51, 0)


def shifted_ends(row, log, temperature):
    """The ends, and the bits by which they were shifted down to fit."""
    sums, factors, shift = tile_sums(tiled(row, log), log, temperature)
    ends = np.ldexp(sums * factors, -shift).astype(np.uint64)
    starts = ends[:, -1].cumsum() - ends[:, -1]
    return (ends + starts[:, None]).ravel()[: len(row)], shift


def class_ends(row, log=False, temperature=1.0):
    """Class i is drawn for the integers from ends[i - 1] up to ends[i]."""
    return shifted_ends(row, log, temperature)[0]


def classes_at(ends, points):
    return np.searchsorted(ends, np.array(points, np.uint64), side="right")


def with_replacement(stream, ends, draws, purpose=streams.DRAW):
    total = int(ends[-1])
    return classes_at(ends, [w * total >> 64 for w in stream.words64(purpose, draws).tolist()])


def sorted_draws(stream, ends, count, draws):
    gaps = exponential(stream.words64(streams.SPACING, count + 1))
    sums = (np.ldexp(gaps, 56 - draws.bit_length()).astype(np.uint64) + 1).cumsum()
    points = (np.float64(sums[:-1]) / float(sums[-1]) * float(ends[-1])).astype(np.uint64)
    return classes_at(ends, np.minimum(points, ends[-1] - 1)) if count else np.zeros(0, int)


def resample(stream, ends, draws, method):
    total = int(ends[-1])
    if method == "multinomial":
        return sorted_draws(stream, ends, draws, draws)
    if method == "residual":
        masses = np.diff(ends, prepend=np.uint64(0)).tolist()
        allowance = total >> max((draws - 1).bit_length() + 1, 17)
        shares = (divmod(mass * draws, total) for mass in masses)
        shares = (
            (n + 1, 0) if total - rest <= allowance * (n + 1) else (n, rest) for n, rest in shares
        )
        copies, rests = zip(*shares, strict=True)
        left = draws - sum(copies)
        shift = max(left.bit_length() + total.bit_length() - 63, 0)
        residual = np.array(list(accumulate(rest >> shift for rest in rests)), np.uint64)
        whole = np.repeat(np.arange(len(ends)), copies)
        return np.sort(np.concatenate([whole, sorted_draws(stream, residual, left, draws)]))
    words = stream.words64(streams.DRAW, draws).tolist()
    words = words[:1] * draws if method == "systematic" else words
    return classes_at(ends, [(j * total + (w * total >> 64)) // draws for j, w in enumerate(words)])


def without_replacement(stream, row, draws, log=False):
    if draws == 1:
        return with_replacement(stream, class_ends(row, log), 1)
    x = widened(row)
    with np.errstate(over="ignore"):
        has_score = x - x.max() >= -1024 if log else x > 0
    scored = np.flatnonzero(has_score)
    if log:
        log2_weights = (np.float64(x[has_score]) - np.float64(x.max())) * LOG2E
        exponents = np.rint(log2_weights)
        fractions = exp2_near_zero(np.float32(log2_weights - exponents))
    else:
        exponents = exponent_of(x[has_score])
        fractions = np.ldexp(x[has_score], -exponents)
    high, low = (
        stream.words32(half, len(x))[has_score] for half in (streams.SCORE_HIGH, streams.SCORE_LOW)
    )
    fraction, exponent = np.frexp(exponential(high << 32 | low) / np.float64(fractions))
    order = scored[np.lexsort((fraction, exponent - exponents))]
    trailing = np.flatnonzero(~has_score & (x > -np.inf)) if log else []
    return np.concatenate([order, trailing, np.full(draws, -1)])[:draws].astype(int)


def nucleus_masses(x, temperature):
    weights = np.float64(logit_weights(x, x.max(), temperature))
    if len(x) > 2**21:
        coarse = int(np.rint(weights / 2**10).astype(np.uint64).sum())
        weights = np.ldexp(weights, min(52 - (coarse + len(x)).bit_length(), 10))
    return np.rint(weights).astype(np.uint64)


def filtered(row, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0):
    """The logits with -inf in place of those that the filters cut."""
    x = widened(row).copy()
    temperature, top_p, min_p = (float(np.float32(v)) for v in (temperature, top_p, min_p))
    top, n = x.max(), len(x)
    if temperature == 0:
        return x
    if 0 < top_k < n:
        x[x < np.sort(x)[-top_k]] = -np.inf
    if top_p < 1:
        order = np.sort(x)[::-1]
        through = nucleus_masses(order, temperature).cumsum()
        budget = max(math.ceil(top_p * float(through[-1])), 1)
        x[x < order[np.searchsorted(through, np.uint64(budget))]] = -np.inf
    if min_p > 0 and temperature < np.inf:
        with np.errstate(over="ignore"):
            x[np.float64(x) - np.float64(top) < temperature * natural_log(min_p)] = -np.inf
    return x


def sample_logits(stream, row, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0):
    if temperature == 0:
        return np.argmax(widened(row))
    kept = filtered(row, temperature, top_k, top_p, min_p)
    if np.float32(top_p) < 1 and not 0 < top_k < len(row) and len(row) > 4096:
        for trial in with_replacement(stream, class_ends(row, True, temperature), 4, streams.TRIAL):
            if kept[trial] > -np.inf:
                return trial
    return with_replacement(stream, class_ends(kept, True, temperature), 1)[0]


def log_probability(token, row, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0):
    if temperature == 0:
        return np.float32(0)
    kept = filtered(row, temperature, top_k, top_p, min_p)
    total = float(class_ends(kept, True, temperature)[-1])
    depth = (float(kept[token]) / 2 - float(kept.max()) / 2) / float(np.float32(temperature)) * 2
    return np.float32(depth - natural_log(total * 2.0**-MASS_BITS))
