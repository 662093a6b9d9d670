"""The exponential and logarithm that decide draws, against mpmath and NumPy."""

import mpmath
import numpy as np

from tests.reference import elementary
from tools import generate_exp2


def test_the_committed_exp2_coefficients_are_the_generated_ones():
    assert generate_exp2.HEADER.read_text() == generate_exp2.render()
    assert generate_exp2.coefficients() == elementary.EXP2


def test_exp2_meets_its_bound():
    r = np.linspace(-0.5, 0.5, 1_000_001).astype(np.float32)
    assert np.abs(elementary.exp2_near_zero(r) / np.exp2(np.float64(r)) - 1).max() < 2.0**-21


def test_the_exponential_is_precise_at_both_ends():
    rng = np.random.default_rng(0)
    low = rng.integers(2**64, size=500, dtype=np.uint64) >> rng.integers(
        64, size=500, dtype=np.uint64
    )
    words = np.concatenate([low, ~low, np.uint64([0, 2**62 - 1, 2**62, 2**64 - 1])])
    with mpmath.workprec(200):
        exact = [float(-mpmath.log1p(-(mpmath.mpf(w) + 0.5) / 2**64)) for w in words.tolist()]
    np.testing.assert_allclose(elementary.exponential(words), exact, rtol=2.0**-49)


def test_the_logarithm_of_a_ratio_is_precise_next_to_one():
    rng = np.random.default_rng(0)
    b = np.exp(rng.uniform(-40, 40, 1000))
    a = b * np.exp(rng.choice([-1, 1], 1000) * 2.0 ** rng.uniform(-50, 6, 1000))
    with mpmath.workprec(200):
        exact = [float(mpmath.log(mpmath.mpf(x) / y)) for x, y in zip(a, b, strict=True)]
    np.testing.assert_allclose(elementary.log_ratio(a, b), exact, rtol=2.0**-49)


def test_the_float64_exponential_meets_its_bound():
    x = np.concatenate([np.linspace(0, 700, 1000), np.geomspace(1e-20, 1, 100)])
    with mpmath.workprec(200):
        exact = np.array([float(mpmath.exp(-mpmath.mpf(value))) for value in x])
    assert (np.abs(elementary.exp_of_minus(x) / exact - 1) <= (2 + x) * 2.0**-52).all()
