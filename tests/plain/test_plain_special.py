"""The special functions' own arguments, against the looser bound of a platform with no kernels."""

import math

import jax.numpy as jnp
import numpy as np
import pytest

import jaxfix
from tests.plain.exports import borrow
from tests.special import test_polygamma, test_polygamma_api

pytestmark = pytest.mark.usefixtures("device", "x64")

BOUND = 8


def assert_within_bound(order, x, exact=None):
    """In eps times the largest of 1, the value and, for digamma at x < 0, log(1 - x)."""
    results, info = jaxfix.polygamma(order, x), jnp.finfo(x.dtype)
    assert results.dtype == x.dtype
    exact = np.array([float(value) for value, _ in exact or test_polygamma.references(order, x)])
    results, exact = (
        np.float64(y).clip(-float(info.max), float(info.max)) for y in (results, exact)
    )
    sizes = np.maximum(
        abs(exact), np.log(np.maximum(1 - np.float64(x), math.e)) if order == 0 else 1
    )
    errors = abs(results / sizes - exact / sizes) / float(info.eps)
    errors[abs(np.float64(x)) < float(info.smallest_normal)] = 0
    worst = errors.argmax()
    print(order, x.dtype, errors[worst], x[worst])
    assert errors[worst] <= BOUND, f"order {order} at {x[worst]!r}"
    return errors[worst]


@pytest.fixture(autouse=True)
def looser_bound(monkeypatch):
    monkeypatch.setattr(test_polygamma, "assert_within_bound", assert_within_bound)


borrow(
    globals(),
    test_polygamma,
    without=[
        "test_inputs_that_other_libraries_get_wrong",
        "test_every_16_bit_input_is_correctly_rounded",
        "test_16_bit_digests_are_those_of_mpmath",
        "test_large_arrays_equal_small_ones",
        "test_every_device_gives_the_same_bits",
        "test_gpu_equals_cpu_on_millions_of_inputs",
        "test_committed_coefficients_are_the_generated_ones",
    ],
)
borrow(globals(), test_polygamma_api)
