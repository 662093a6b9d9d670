"""Each method of resampling equals the reference."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import keys, random_rows
from tests.reference import sampling
from tests.reference.streams import Stream
from tests.sampling.rows import BF16, F16, F32, F64, METHODS

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("device", "x64")]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("classes", "draws", "dtype", "log"),
    [
        (1, 3, F32, False),
        (20, 1, F64, False),
        (100, 100, BF16, True),
        (1023, 1024, F32, False),
        (4097, 50, F16, False),
        (5000, 12345, F64, True),
        (70001, 70001, F32, True),
        (20001, 300000, F32, False),
    ],
)
def test_resample(classes, draws, dtype, log, method):
    weights, batch = random_rows(3, (2, classes), dtype, log), keys(2)
    drawn = np.asarray(jaxfix.resample(batch[:, None], weights, draws, method=method, log=log))
    for i, row in np.ndindex(2, 2):
        ends = sampling.class_ends(weights[row], log)
        assert_array_equal(
            drawn[i, row], sampling.resample(Stream(batch[i], row), ends, draws, method)
        )
