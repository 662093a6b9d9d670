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
