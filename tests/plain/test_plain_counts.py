"""The counts' own tests, on a platform with no kernels, and its binomial against exact chances."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_array_equal

import jaxfix
from jaxfix._plain import binomial
from tests.counts import (
    test_binomial,
    test_counts_arguments,
    test_counts_kernels,
    test_counts_statistics,
)
from tests.counts.test_binomial import REJECTED, SEARCHED, log_chance
from tests.helpers import key
from tests.plain.exports import borrow

pytestmark = pytest.mark.usefixtures("device")

# A binomial's distance from the exact one, in total variation.
BOUNDS = {np.float32: 2.0**-16, np.float64: 2.0**-36}


def assert_valid(weights, totals=test_counts_kernels.TOTALS, compared=None):
    n = np.resize(totals, len(weights))
    counts = np.asarray(jaxfix.multinomial_counts(key(), n, weights))
    assert_array_equal(counts.sum(axis=-1), n)
    assert counts.min() >= 0 and not counts[weights == 0].any()
    p = np.float64(weights) / np.float64(weights).max(axis=-1, keepdims=True)
    means = n[:, None] * (p / p.sum(axis=-1, keepdims=True))
    assert (abs(counts - means) <= 7 * np.sqrt(means) + 2.0**-17 * means + 9).all()


@pytest.fixture(autouse=True)
def other_draws(monkeypatch):
    monkeypatch.setattr(test_counts_kernels, "assert_equals_reference", assert_valid)


borrow(
    globals(),
    test_counts_arguments,
    quick=[],
    without=["it_takes_the_arguments_of_jax", "bad_arguments"],
)
borrow(globals(), test_counts_statistics, quick=[])
borrow(
    globals(),
    test_counts_kernels,
    quick=[],
    without=["zeros_that_pad_a_row_change_no_count"],
)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("dtype", "most"),
    [(np.float32, 2**31 - 1), (np.float32, 2**53), (np.float64, 2**53)],
    ids=["float32-int32", "float32-int64", "float64"],
)
def test_draws_are_binomial(dtype, most):
    """Rounding a chance to float32 shows at 2^53 draws, unless it is a half or a small one."""
    cases = [(n, odds) for n, odds in [*SEARCHED, *REJECTED, (2**31 - 1, 1.0)] if n <= most]
    with jax.enable_x64(most > 2**31):
        for seed, (n, odds) in enumerate(cases):
            if dtype == np.float64 or odds == 1 or n * odds < 1e9:
                weights = np.roll(np.array([odds, 1], dtype), seed % 2)
                counts = jaxfix.multinomial_counts(key(seed), n, weights, shape=(2**15,))
                test_binomial.assert_binomial(np.asarray(counts)[:, seed % 2], n, odds)


@pytest.mark.exhaustive
def test_the_joint_law_in_float32():
    """Without `jax_enable_x64`."""
    test_counts_statistics.test_the_joint_law(150, [3, 2, 4], one_key=True)


@jax.jit
def proposals(n, mean, u):
    hat = binomial.Hat.of(n, mean)
    return *hat.propose(u, jnp.full_like(n, 0x5555555)), hat.block


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("n", "odds"), [(64, 1.0), (16384, 1.0), (2**31 - 1, 1.0), *REJECTED[1:], (2**53, 1e-12)]
)
@test_binomial.precise
def test_every_float32_proposal(n, odds, x64):
    """The same value of each block stands for the others. 16384 has the widest blocks."""
    mean, u = np.float32(n * odds / (1 + odds)), (np.arange(2**23, dtype=np.float32) + 0.5) / 2**23
    k, acceptance, block = jax.device_get(proposals(np.int64(n), mean, u))
    assert acceptance.max() < 1 and acceptance.mean() > 2 / 3
    k, acceptance, block = k[acceptance > 1e-20], acceptance[acceptance > 1e-20], int(block)
    drawn = np.bincount((k - k.min()) // block, acceptance)
    values = k.min() + block * np.arange(len(drawn))
    odds = float(mean) / (n - mpmath.mpf(float(mean)))
    exact = block * np.exp(np.float64([log_chance(int(value), n, odds) for value in values]))
    distance = (abs(drawn / drawn.sum() - exact).sum() + abs(1 - exact.sum())) / 2
    assert distance <= BOUNDS[np.float32]


@pytest.mark.exhaustive
@pytest.mark.parametrize(("n", "odds"), REJECTED)
@test_binomial.precise
def test_a_float64_proposal_is_accepted_in_proportion_to_its_exact_chance(n, odds, x64):
    mean, u = n * odds / (1 + odds), np.linspace(0.005, 0.995, 199)
    k, acceptance, _ = jax.device_get(proposals(np.int64(n), mean, u))
    deviation = np.sqrt(mean * (1 - mean / n))
    b = 1.15 + 2.53 * deviation
    slope = (0.0248 * b + 0.01 * mean / n - 0.0873) / (0.5 - abs(u - 0.5)) ** 2 + b
    odds = mean / (n - mpmath.mpf(mean))
    exact = np.exp(np.float64([log_chance(int(x), n, odds) if 0 <= x <= n else -np.inf for x in k]))
    expected = exact * slope * np.sqrt(2 * np.pi) * deviation / (1.5 + 3.1 * deviation)
    assert abs(acceptance - expected).max() <= BOUNDS[np.float64] / 2


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", BOUNDS)
def test_the_search_steps_where_the_distribution_function_does(dtype, x64):
    """Finds the u at which each value ends. Rare successes keep their relative precision."""
    cases = [*SEARCHED, (1, 1e-12)]
    n, odds = (np.array(column)[:, None] for column in zip(*cases, strict=True))
    chance, k = dtype(odds / (1 + odds)), np.arange(128)
    exact = scipy.stats.binom.pmf(k, n, np.float64(chance))

    def search(u):
        return np.asarray(jax.jit(binomial.by_search)(n + 0 * k, chance + dtype(0 * k), dtype(u)))

    ends = np.zeros(exact.shape)
    is_rare = search(ends + 2.0**-60)[:, :1] > 0
    for bit in range(1, 53):
        tried = np.float64(dtype(ends + 2.0**-bit))
        found = search(tried)
        ends = np.where(
            (found >= np.where(is_rare, 1, 0)) & (found <= k) & (tried < 1), tried, ends
        )
    drawn = np.diff(ends, prepend=0)
    drawn[:, :1] = np.where(is_rare, 1 - ends[:, -1:], drawn[:, :1])
    assert abs(drawn - exact).sum(axis=1).max() <= BOUNDS[dtype]
    assert abs(ends[-1, -1] / exact[-1, 1] - 1) < 1e-3
