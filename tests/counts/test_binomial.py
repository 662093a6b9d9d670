"""The binomial at each node, against exact probabilities.

The first tests take the reference, which the kernels equal, and involve nothing random. So they
see errors of 1e-13, and tails that no sample reaches. The others take the kernels' own draws.
"""

import itertools

import mpmath
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import SIGNIFICANCE, assert_distributed, assert_share, key
from tests.reference import counts as reference

precise = mpmath.workprec(160)


def odds_for(n, mean):
    return mean / (n - mean)


# Each is n and the odds. The method switches at a mean of 32, and its logarithm at odds of 0.414.
SEARCHED = [
    *[(1, 1.0), (1, 1e-9), (2, 0.3), (63, 1.0), (100, 0.41), (100, 0.42), (5000, 1e-4)],
    *[(n, odds_for(n, mean)) for n in (65, 10**4, 10**9, 2**53) for mean in (1e-3, 31.99)],
]
REJECTED = [
    *[(64, 1.0), (65, 1.0), (1000, 0.25), (10**8, 1.0), (10**8, 1e-3), (2**53, 1e-9)],
    *[(2**53, 1.0), (2**53 - 1, 0.3)],
    *[(n, odds_for(n, 32.01)) for n in (65, 200, 10**4, 10**9, 2**53)],
]


def log_chance(k, n, odds):
    k, n, odds = map(mpmath.mpf, (k, n, odds))
    ways = mpmath.loggamma(n + 1) - mpmath.loggamma(k + 1) - mpmath.loggamma(n - k + 1)
    return ways + k * mpmath.log(odds) - n * mpmath.log1p(odds)


def moments(n, odds):
    return n * odds / (1 + odds), np.sqrt(n * odds) / (1 + odds)


def like(u, *values):
    return [np.full(len(u), float(value)) for value in values]


@pytest.mark.parametrize(("n", "odds"), SEARCHED)
@precise
def test_the_search_steps_where_the_distribution_function_does(n, odds):
    assert reference.has_small_mean(n, odds)
    chances = [mpmath.exp(log_chance(k, n, odds)) for k in range(min(n + 1, 100))]
    ends, margin = np.array([float(end) for end in itertools.accumulate(chances)]), 3e-14
    for u in (ends * (1 - margin), ends * (1 + margin)):
        u = u[(u < 1 - 10 * margin) & (u > 0)]
        assert_array_equal(reference.by_search(*like(u, n, odds), u), np.searchsorted(ends, u))


@pytest.mark.parametrize(("n", "odds"), REJECTED)
@precise
def test_a_proposal_is_accepted_in_proportion_to_its_exact_chance(n, odds):
    """Rounding the mean moves a logarithm by about an ULP for each unit of distance from it."""
    assert not reference.has_small_mean(n, odds)
    mean, deviation = moments(n, odds)
    tail = np.geomspace(1e-3, 0.5, 60)
    u = np.concatenate([tail, 1 - tail])
    k, slope, height = reference.hat(*like(u, n, odds), u)
    possible = (k >= 0) & (k <= n)
    assert (k[[0, 60]] - mean) @ [-1, 1] > 40 * deviation

    # The kernel's chances are those of two Poisson variates, times their normalisations.
    poisson = n * mpmath.log(n) - n - mpmath.loggamma(n + 1)
    scale = poisson + mpmath.log(2 * mpmath.pi * n * mpmath.sqrt(odds) / (1 + mpmath.mpf(odds)))
    exact = [log_chance(x, n, odds) + scale if 0 <= x <= n else -np.inf for x in k]
    accepted = np.exp(np.float64(exact)) * slope / height
    margin, seen = 2.0**-48 * (abs(k - mean) + 200), accepted > 1e-200
    for factor, expected in [(1 - margin, k), (1 + margin, np.full_like(k, reference.REJECTED))]:
        got = reference.by_rejection(*like(u, n, odds), u, np.maximum(accepted * factor, 1e-200))
        assert_array_equal(got[seen], expected[seen])
        assert (got[~possible] == reference.REJECTED).all()


def test_the_hat_covers_every_chance_and_rejects_little():
    u = (np.arange(4000) + 0.5) / 4000
    means = [*np.linspace(32, 34, 17), 40, 64.5, 100.25, 1e3, 1e4 + 0.9, 1e6]
    for mean, p in itertools.product(means, [0.5, 0.45, 0.3, 0.1, 1e-2, 1e-6]):
        n = np.ceil(mean / p)
        odds = odds_for(n, mean)
        k, slope, height = reference.hat(*like(u, n, odds), u)
        chance = scipy.stats.binom.pmf(k, n, mean / n)
        accepted = chance * np.sqrt(2 * np.pi) * moments(n, odds)[1] * slope / height
        assert accepted.max() < 0.998 and accepted.mean() > 0.75, (n, odds)


@precise
def assert_binomial(drawn, n, odds):
    mean, deviation = moments(n, odds)
    if deviation < 1000:
        low, high = max(int(mean - 9 * deviation), 0), min(int(mean + 9 * deviation) + 20, n)
        k = np.arange(low, high)
        chances = np.cumprod([1, *((n - k) * odds / (k + 1))])
        # A chi-square fails on a value that is expected less than once, so each tail is one bin.
        first, last = np.flatnonzero(chances / chances.sum() * len(drawn) > 10)[[0, -1]]
        binned = np.bincount(np.arange(len(chances)).clip(first, last), chances)
        assert drawn.min() >= low and drawn.max() <= high
        assert_distributed((drawn - low).clip(first, last), binned)
        return
    # Bins a fifth of a deviation wide, each integrated by Gauss's rule.
    width, (nodes, weights) = int(deviation / 5), np.polynomial.legendre.leggauss(3)
    starts = int(mean) + width * np.arange(-35, 35)
    offsets = (nodes + 1) * width / 2 - 0.5
    density = [[log_chance(mpmath.mpf(int(a)) + x, n, odds) for x in offsets] for a in starts]
    assert_distributed((drawn - starts[0]) // width, np.exp(np.float64(density)) @ weights)
    assert_distributed(drawn % 60, np.ones(60))


@pytest.mark.parametrize("lighter", [0, 1])
def test_the_kernels_draw_binomials(lighter, device, x64):
    """A chance next to 1 is the other class's next to 0."""
    for seed, (n, odds) in enumerate(SEARCHED + REJECTED):
        weights = np.roll([odds, 1.0], lighter)
        counts = jaxfix.multinomial_counts(key(2 * seed + lighter), n, weights, shape=(2**17,))
        assert_binomial(np.asarray(counts)[:, lighter], n, odds)


@pytest.mark.parametrize(("n", "odds"), [(63, 1.0), (64, 1.0), (10**9, 3e-8), (10**9, 4e-8)])
def test_both_tails_of_the_kernels_draws(n, odds, device, x64):
    counts = jaxfix.multinomial_counts(key(n), n, np.array([odds, 1.0]), shape=(2**21,))
    drawn, exact = np.asarray(counts)[:, 0], scipy.stats.binom(n, odds / (1 + odds))
    for share in (1e-3, SIGNIFICANCE):
        low, high = exact.ppf(share), exact.isf(share)
        assert_share(drawn <= low, exact.cdf(low))
        assert_share(drawn >= high, exact.sf(high - 1))
