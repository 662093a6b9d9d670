"""The samplers' and shuffles' own tests, on a platform with no kernels."""

import pytest

from tests.plain.exports import borrow
from tests.sampling import (
    test_bad_rows,
    test_check,
    test_resample,
    test_sample_logits,
    test_sampling_cases,
    test_sampling_statistics,
)
from tests.shuffle import test_shuffle_statistics

pytestmark = pytest.mark.usefixtures("device")

borrow(globals(), test_sampling_cases)
borrow(globals(), test_sampling_statistics)
borrow(globals(), test_sample_logits, without=["test_top_k_tells_neighbouring_floats_apart"])
borrow(globals(), test_resample)
borrow(globals(), test_check)
borrow(globals(), test_bad_rows)
borrow(globals(), test_shuffle_statistics)
