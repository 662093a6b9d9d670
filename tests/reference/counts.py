"""Multinomial counts of one valid row. The binomials take arrays, and odds of at most 1."""

import numpy as np

from tests.reference import streams
from tests.reference.elementary import exp_of_minus, log_one_plus, log_ratio

REJECTED, MOST_ATTEMPTS, FARTHEST = -1, 64, 128


def open_unit(low, high):
    return (np.float64((high << 32 | low) >> 12) + 0.5) * 2.0**-52


def has_small_mean(n, odds):
    return n * odds < 32 * (1 + odds)


def by_search(n, odds, u):
    """Both u and the chance of k are kept multiplied by k!."""
    successes, chance = np.zeros_like(u), exp_of_minus(n * log_one_plus(odds))
    for k in range(FARTHEST):
        u = u - chance
        if not (u > 0).any():
            break
        successes += u > 0
        chance = np.where(u > 0, chance * ((n - k) * odds), 0)
        u = u * (k + 1)
    return np.where(successes < FARTHEST, successes, REJECTED)


def poisson_chance(k, mean):
    """sqrt(2 pi mean) times the probability of k is exp(exponent) * above / below."""
    above = below = np.ones_like(k)
    while (low := k < 10).any():
        k = k + low
        above, below = np.where(low, above * k, above), np.where(low, below * mean, below)
    r = 1 / k
    s = r * r
    tail = 1 / 1680 - s * (1 / 1188 - s * (691 / 360360))
    stirling_error = r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * tail)))
    return (k - mean) - (k + 0.5) * log_ratio(k, mean) - stirling_error, above, below


def hat(n, odds, u):
    """The value that u proposes, its derivative by u, and the height of the hat."""
    mean, q = n * odds / (1 + odds), 1 / (1 + odds)
    deviation = np.sqrt(mean * q)
    b = 1.15 + 2.53 * deviation
    a = 0.0248 * b + 0.01 * (1 - q) - 0.0873
    steepness, whole = 1 / (0.5 - abs(u - 0.5)), np.floor(mean)
    proposed = whole + np.floor((2 * a * steepness + b) * (u - 0.5) + (mean - whole + 0.5))
    return proposed, a * steepness * steepness + b, 1.5 + 2.83 * deviation


def by_rejection(n, odds, u, v):
    mean, (proposed, slope, height) = n * odds / (1 + odds), hat(n, odds, u)
    k = np.clip(proposed, 0, n)
    exponent, above, below = zip(
        poisson_chance(k, mean), poisson_chance(n - k, n - mean), strict=True
    )
    level = log_ratio(v * height * (below[0] * below[1]), slope * (above[0] * above[1]))
    return np.where((level <= exponent[0] + exponent[1]) & (k == proposed), k, REJECTED)


def binomials(stream, height, n, odds):
    """One for each node of a level."""
    drawn = np.where((n > 0) & (odds > 0), float(REJECTED), 0)
    for attempt in range(MOST_ATTEMPTS):
        if not len(nodes := np.flatnonzero(drawn == REJECTED)):
            break
        words = stream.blocks(streams.SPLIT, nodes, height, attempt).T
        u, v = open_unit(*words[:2]), open_unit(*words[2:])
        small = has_small_mean(n[nodes], odds[nodes])
        few, many = nodes[small], nodes[~small]
        drawn[few] = by_search(n[few], odds[few], u[small])
        drawn[many] = by_rejection(n[many], odds[many], u[~small], v[~small])
    return np.where(drawn == REJECTED, np.floor(n * odds / (1 + odds)), drawn)


def reduced(sums):
    """A negative sum stands for its magnitude times 2^64."""
    return np.where(sums < 0, -sums, sums * 2.0**-64)


def parents(pairs):
    with np.errstate(over="ignore"):
        plain = pairs.sum(axis=1)
    return np.where((pairs >= 0).all(axis=1) & (plain < np.inf), plain, -reduced(pairs).sum(axis=1))


def multinomial_counts(stream, n, weights):
    classes, height = len(weights), (len(weights) - 1).bit_length()
    levels = [np.pad(np.asarray(weights).astype(np.float64), (0, 2**height - classes))]
    for _ in range(height):
        levels.append(parents(levels[-1].reshape(-1, 2)))
    counts = np.float64([n])
    for level in range(height, 0, -1):
        pairs = levels[level - 1].reshape(-1, 2)
        left, right = np.where((pairs < 0).any(axis=1, keepdims=True), reduced(pairs), pairs).T
        with np.errstate(invalid="ignore"):
            odds = np.nan_to_num(np.minimum(left, right) / np.maximum(left, right))
        drawn = binomials(stream, level, counts, odds)
        first = np.where(left <= right, drawn, counts - drawn)
        counts = np.stack([first, counts - first], axis=1).ravel()
    return counts[:classes].astype(np.int64)
