"""The remainders' own tests, on a platform with no kernels."""

import jax.numpy as jnp
import numpy as np
import pytest

from tests.helpers import assert_same_bits
from tests.plain.exports import borrow
from tests.remainder import test_remainder

pytestmark = pytest.mark.usefixtures("device")


def is_subnormal(x):
    if x.dtype.kind in "iu" or x.dtype == np.float16:  # float16 is widened, and so never flushed.
        return False
    return (x != 0) & (abs(x) < jnp.finfo(x.dtype).smallest_normal)


@pytest.fixture(autouse=True)
def subnormals_may_flush(monkeypatch):
    def assert_equals_numpy(x, y):
        with np.errstate(all="ignore"):
            expected = np.remainder(x, y), np.fmod(x, y), np.floor_divide(x, y), *np.divmod(x, y)
            free = is_subnormal(x) | is_subnormal(y)
            free = free | is_subnormal(expected[0]) | is_subnormal(expected[1])
        for actual, wanted in zip(test_remainder.all_results(x, y), expected, strict=True):
            assert_same_bits(np.where(free, wanted, actual), wanted)

    monkeypatch.setattr(test_remainder, "assert_equals_numpy", assert_equals_numpy)


borrow(globals(), test_remainder, without=["test_promotion_follows_jax_numpy"])
