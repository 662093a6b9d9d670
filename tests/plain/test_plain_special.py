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
    assert errors[worst] <= BOUND, f"order {order} at {x[worst]!r}"
    return errors[worst]


@pytest.fixture(autouse=True)
def looser_bound(monkeypatch):
    monkeypatch.setattr(test_polygamma, "assert_within_bound", assert_within_bound)


borrow(
    globals(),
    test_polygamma,
    quick=["digamma_and_trigamma_by_region float32"],
    without=[
        "inputs_that_other_libraries_get_wrong",
        "subnormal_doubles_leave_only_the_pole",
        "every_16_bit_input_is_correctly_rounded",
        "16_bit_digests_are_those_of_mpmath",
        "large_arrays_equal_small_ones",
        "every_device_gives_the_same_bits",
        "gpu_equals_cpu_on_millions_of_inputs",
        "committed_coefficients_are_the_generated_ones",
    ],
)
borrow(
    globals(),
    test_polygamma_api,
    quick=[],
    without=[
        "shapes_and_dtypes_are_those_of_jax",
        "strict_promotion",
        "bad_arguments",
        "complex_values -0-",
    ],
)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_digamma(dtype):
    """Next to the real axis it starts from the real function, and shares its log(1 - x)."""
    z = test_polygamma_api.complex_sample(dtype, 100)
    exact = test_polygamma_api.exact(0, z)
    sizes = np.maximum(abs(exact), np.log(np.maximum(1 - np.float64(z.real), math.e)))
    assert (abs(np.asarray(jaxfix.digamma(z)) - exact) <= 16 * np.finfo(dtype).eps * sizes).all()
