"""The values that `python -m jaxfix` prints as right. CI runs the program."""

import mpmath
import numpy as np
import pytest

from jaxfix.__main__ import _digamma_and_slope


@pytest.mark.parametrize("x", np.float32([1.4616321, 1e-38, 10, -9.5, -20.25]).tolist())
def test_the_demo_knows_digamma_and_its_slope(x):
    with mpmath.workdps(60):
        expected = [float(mpmath.psi(order, x)) for order in (0, 1)]
    np.testing.assert_allclose(_digamma_and_slope(x), expected, rtol=1e-9)
