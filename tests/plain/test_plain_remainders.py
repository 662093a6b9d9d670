"""The remainders' own tests, on a platform with no kernels."""

import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.plain import STAND_INS
from tests.helpers import FLOATS, assert_same_bits
from tests.plain.exports import borrow, export
from tests.remainder import test_fuse, test_remainder

pytestmark = pytest.mark.usefixtures("device")


def is_subnormal(x):
    if x.dtype.kind in "iu" or x.dtype == np.float16:  # float16 is widened, and so never flushed.
        return False
    return (x != 0) & (abs(x) < jnp.finfo(x.dtype).smallest_normal)


@pytest.fixture(autouse=True)
def subnormals_may_flush(monkeypatch):
    def assert_equals_numpy(x, y):
        expected = test_remainder.numpy_results(x, y)
        with np.errstate(all="ignore"):
            free = is_subnormal(x) | is_subnormal(y)
            free = free | is_subnormal(expected[0]) | is_subnormal(expected[1])
        for actual, wanted in zip(test_remainder.all_results(x, y), expected, strict=True):
            assert_same_bits(np.where(free, wanted, actual), wanted)

    monkeypatch.setattr(test_remainder, "assert_equals_numpy", assert_equals_numpy)


borrow(
    globals(),
    test_remainder,
    quick=["values -(float32|int32)$"],
    without=[
        "promotion_follows_jax_numpy",
        "known_failures_elsewhere 1e-40",
        "python_scalars_keep_subnormals",
    ],
)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_fused_floats_inside_an_expression(dtype, device, x64):
    def run(function, *args):
        return export(function, STAND_INS[device.platform], *args).call(*args)

    test_fuse.assert_exact_in_an_expression(dtype, run)
