"""Draws without replacement equal the reference, on both sides of each boundary of a format."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from jaxfix._backend import host
from tests.helpers import FLOATS, key, random_rows
from tests.reference import sampling
from tests.reference.streams import Stream
from tests.sampling.rows import F32, assert_equals_reference, draw, extreme_rows, some_rows

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("device", "x64")]


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    ("rows", "classes", "draws"),
    [
        (300, 2, 2),
        (5, 63, 63),
        *[(5, n, n) for n in (64, 65)],  # The most classes that are compared in pairs.
        (4, 513, 100),
        *[(3, n, draws) for n in (4096, 4097) for draws in (3, n)],  # The most with no workspace.
        (3, 50257, 2645),  # The most candidates for one leaf,
        (3, 50257, 2646),  # and the fewest that are partitioned.
        (1, 150000, 150000),
    ],
)
def test_without_replacement(rows, classes, draws, log):
    assert_equals_reference(random_rows(classes, (rows, classes), log=log), draws, False, log)


@pytest.mark.skipif(host.rigged, reason="rigged words tie too many classes to finish soon")
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(("rows", "classes"), [(3, 40001), (1, 2**20), (1, 2**20 + 1)])
def test_drawing_every_class_of_equal_weight(rows, classes, dtype):
    """A GPU keeps candidates in the result meanwhile, and equal weights overfill leaves."""
    drawn = jaxfix.multinomial(key(), np.ones((rows, classes), F32), classes, dtype=dtype)
    for row in some_rows(rows):
        expected = sampling.without_replacement(Stream(key(), row), np.ones(classes, F32), classes)
        assert_array_equal(drawn[row], expected, f"row {row}")


@pytest.mark.parametrize(
    ("classes", "draws"), [(3001, 3001), (70001, 200), (70001, 40000), (70001, 70001)]
)
def test_masked_logits_follow_the_classes_with_scores(classes, draws):
    rng = np.random.default_rng(classes)
    logits = rng.choice(np.float32([0, -1e9, -np.inf]), (2, classes), p=[0.001, 0.699, 0.3])
    logits[1, : classes // 3] = -np.inf
    assert_equals_reference(logits, draws, False, True)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("rows", "classes", "draws"),
    [
        (45, 2, 2),  # The last register is part empty.
        (45, 13, 5),
        (35, 12, 12),  # The last rows are taken one by one.
        *[
            (35, 48 * lanes + more_classes, 8 * lanes + more_draws)
            for lanes in (1, 8, 16)
            for more_classes, more_draws in [(0, 0), (1, 0), (0, 1)]
        ],
    ],
)
def test_short_rows_side_by_side(rows, classes, draws, dtype, log):
    """A CPU gives each row a SIMD lane, up to 48 classes and 8 draws for each lane it has."""
    values = random_rows(classes, (rows, classes), dtype, log)
    extremes = extreme_rows(dtype, classes, log)
    values[14 : 14 + len(extremes)] = extremes
    values[0] = 1  # Rigged words tie its first classes.
    values[3, -1], values[9, 0], values[31] = np.nan, np.inf, -np.inf if log else 0
    drawn = draw(values, draws, False, log)
    assert_array_equal(drawn[[3, 9, 31]], -1)
    for row in sorted({*range(rows)} - {3, 9, 31}):
        expected = sampling.without_replacement(Stream(key(), row), values[row], draws, log)
        assert_array_equal(drawn[row], expected, f"row {row}")
