"""Every method of `resample` is unbiased, and has the spread that defines it."""

import jax
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import FLOATS, SIGNIFICANCE, assert_distributed, keys, random_rows, softmax

pytestmark = pytest.mark.usefixtures("device")

METHODS = ["systematic", "stratified", "residual", "multinomial"]


def count(ancestors, particles):
    rows = np.asarray(ancestors)
    flat = (rows + particles * np.arange(len(rows))[:, None]).ravel()
    return np.bincount(flat, minlength=len(rows) * particles).reshape(-1, particles)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("particles", "draws", "runs", "log"), [(9, 5, 40000, False), (5000, 7001, 200, True)]
)
def test_sorted_alive_and_unbiased(method, particles, draws, runs, log):
    weights = random_rows(0, (particles,), log=log)
    ancestors = np.asarray(jaxfix.resample(keys(runs), weights, draws, method=method, log=log))
    odds = softmax(weights) if log else weights / weights.sum(dtype=np.float64)
    assert (np.diff(ancestors) >= 0).all()
    counts, expected = count(ancestors, particles), draws * odds
    assert not counts[:, odds == 0].any()

    # The ancestors of one run depend on each other, so the variance is taken across runs.
    cuts = np.linspace(0, particles - 1, 9).astype(int)
    errors = (counts - expected).cumsum(axis=1)[:, cuts]
    limit = scipy.stats.norm.isf(SIGNIFICANCE / 2 / len(cuts)) * errors.std(axis=0) / np.sqrt(runs)
    assert (abs(errors.mean(axis=0)) <= limit + draws * 2.0**-17).all()
    assert_distributed(
        ancestors[np.arange(runs), np.random.default_rng(0).integers(draws, size=runs)], odds
    )

    low, high = np.floor(expected * (1 - 2.0**-17)), np.ceil(expected * (1 + 2.0**-17))
    if method == "systematic":
        assert ((low <= counts) & (counts <= high)).all()
    elif method == "stratified":
        assert ((low - 1 <= counts) & (counts <= high + 1)).all()
    elif method == "residual":
        assert (low <= counts).all()
    else:
        assert_distributed(ancestors, odds)


@pytest.mark.parametrize(
    ("method", "odds"),
    [
        ("systematic", {(0, 1): 1, (1, 2): 1}),
        ("stratified", {(0, 1): 1, (0, 2): 1, (1, 1): 1, (1, 2): 1}),
        ("residual", {(0, 1): 1, (1, 2): 1}),
        ("multinomial", {(0, 0): 1, (0, 1): 4, (0, 2): 2, (1, 1): 4, (1, 2): 4, (2, 2): 1}),
    ],
)
def test_the_joint_distribution_of_two_ancestors(method, odds):
    ancestors = jaxfix.resample(keys(50000), np.float32([1, 2, 1]), 2, method=method)
    expected = [odds.get(pair, 0) for pair in np.ndindex(3, 3)]
    assert_distributed(np.asarray(ancestors) @ [3, 1], expected)


def test_residual_draws_what_is_left_independently():
    ancestors = jaxfix.resample(keys(50000), np.float32([3, 1, 1, 1]), 3, method="residual")
    expected = np.triu(2 * np.ones((4, 4))) - np.eye(4)
    assert_distributed(np.asarray(ancestors)[:, 1:] @ [4, 1], expected)


@pytest.mark.parametrize("method", METHODS[:3])
@pytest.mark.parametrize(
    ("particles", "dtype"), list(zip([1, 1000, 100003, 4097], FLOATS, strict=True))
)
def test_equal_weights_keep_every_particle(method, particles, dtype, x64):
    for log in (False, True):
        weights = np.full(particles, 0.3, dtype)
        ancestors = np.asarray(jaxfix.resample(keys(3), weights, method=method, log=log))
        assert (ancestors == np.arange(particles)).all()


def test_in_a_scan():
    logs = random_rows(1, (5, 2, 30), log=True)

    def step(_, inputs):
        return None, jaxfix.resample(*inputs, log=True)

    expected = [step(None, inputs)[1] for inputs in zip(keys(5), logs, strict=True)]
    assert_array_equal(jax.lax.scan(step, None, (keys(5), logs))[1], expected)


@pytest.mark.parametrize("draws", [10, 1000, 200_000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("log", [False, True])
def test_residual_shares_that_are_whole_numbers_are_met_exactly(draws, dtype, log, x64):
    weights = np.array([0.1, 0.2, 0.3, 0.4])
    given = dtype(np.log(weights) if log else weights)
    drawn = jaxfix.resample(keys(8), given, draws, method="residual", log=log)
    assert (np.asarray(drawn) == np.repeat(np.arange(4), np.arange(1, 5) * draws // 10)).all()
