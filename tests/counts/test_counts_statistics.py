"""The joint law of small rows, and the covariances of large ones."""

import itertools

import numpy as np
import pytest
import scipy.stats

import jaxfix
from tests.helpers import SIGNIFICANCE, assert_distributed, key, keys, random_rows

pytestmark = pytest.mark.usefixtures("device", "x64")


def assert_within_chance(scores):
    """Each is standard normal."""
    assert np.abs(scores).max() < scipy.stats.norm.isf(SIGNIFICANCE / 2 / np.size(scores))


@pytest.mark.parametrize(
    ("n", "weights"),
    [(1, [1, 2, 3, 0, 4]), (4, [5, 0, 1, 3, 2, 9]), (12, [1, 2, 4, 3]), (150, [3, 2, 4])],
)
@pytest.mark.parametrize("one_key", [True, False])
def test_the_joint_law(n, weights, one_key):
    rows, sizes = 2**17, (n + 1,) * (len(weights) - 1)
    p = np.array(weights) / sum(weights)
    counts = jaxfix.multinomial_counts(key(n) if one_key else keys(rows, n), n, p, shape=(rows,))
    free = np.array(list(itertools.product(*map(range, sizes))))
    outcomes = np.column_stack([free, n - free.sum(axis=1)])
    chances = np.where(outcomes[:, -1] < 0, 0, scipy.stats.multinomial.pmf(outcomes.clip(0), n, p))
    assert_distributed(np.ravel_multi_index(np.asarray(counts)[:, :-1].T, sizes), chances)


@pytest.mark.parametrize(
    ("rows", "classes", "n"), [(40000, 24, 10**8), (40000, 24, 2**53), (1500, 2400, 10**4)]
)
def test_means_and_covariances(rows, classes, n):
    """Long rows are summed into 24 groups, which cut across the tree's subtrees."""
    weights = np.random.default_rng(0).uniform(0.1, 1, classes)
    counts = np.asarray(jaxfix.multinomial_counts(key(), n, weights, shape=(rows,)))
    groups = np.random.default_rng(1).permutation(classes).reshape(24, -1)
    for members in (groups, np.sort(groups, axis=None).reshape(24, -1)):
        p = weights[members].sum(axis=1) / weights.sum()
        deviations = np.sqrt(p * (1 - p))
        scores = (counts[:, members].sum(axis=2) - n * p) / (np.sqrt(n) * deviations)
        exact = (np.diag(p) - np.outer(p, p)) / np.outer(deviations, deviations)
        assert_within_chance(scores.mean(axis=0) * np.sqrt(rows))
        assert_within_chance((scores.T @ scores / rows - exact) * np.sqrt(rows / (1 + exact**2)))
        assert_within_chance(scores[1:].T @ scores[:-1] / np.sqrt(rows))  # Between rows.


@pytest.mark.parametrize("n", [10**9, 2**53])
def test_one_long_row_is_neither_too_even_nor_too_uneven(n):
    weights = np.float64(random_rows(0, (10**5,)).clip(max=30))
    counts = np.asarray(jaxfix.multinomial_counts(key(), n, weights))
    expected = n * weights / weights.sum()
    common = expected > 10
    statistic = ((counts - expected)[common] ** 2 / expected[common]).sum()
    assert SIGNIFICANCE < scipy.stats.chi2.sf(statistic, common.sum()) < 1 - SIGNIFICANCE
