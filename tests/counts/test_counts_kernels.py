"""The counts equal the reference, and sum to n whatever the weights."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import FLOATS, key, random_rows
from tests.reference import counts as reference
from tests.reference.streams import Stream

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("device", "x64")]

TOTALS = np.array([10**6, 100, 2**53, 5000, 1, 0, 63, 64, 10**12, 700, 2**53 - 1])


def assert_equals_reference(weights, totals=TOTALS, compared=11):
    n = np.resize(totals, len(weights))
    counts = np.asarray(jaxfix.multinomial_counts(key(), n, weights))
    assert_array_equal(counts.sum(axis=-1), n)
    assert counts.min() >= 0 and not counts[weights == 0].any()
    for row in {*range(min(len(weights), compared)), len(weights) - 1}:
        expected = reference.multinomial_counts(Stream(key(), row), n[row], weights[row])
        assert_array_equal(counts[row], expected, f"row {row}")


@pytest.mark.parametrize(
    ("rows", "classes"),
    [
        *[(300, n) for n in (1, 2, 3, 17)],  # More trees than a CPU thread takes at once.
        (70001, 4),  # The most trees for a GPU block.
        *[(11, n) for n in (1000, 2048, 2049)],  # One tier,
        (3, 20001),  # two,
        (1, 2**20 + 1),  # and three.
    ],
)
def test_shapes(rows, classes):
    assert_equals_reference(random_rows(classes, (rows, classes)))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_weights_of_every_size(dtype):
    """Random bits, the largest values, whose sums overflow, and subnormals."""
    bits, rng = np.dtype(f"u{dtype.itemsize}"), np.random.default_rng(0)
    infinity = np.array(np.inf, dtype).view(bits)
    ranges = [(0, infinity), (infinity - 100, infinity), (0, 100)]
    weights = np.stack([rng.integers(*ends, 2100, bits) for ends in ranges * 2]).view(dtype)
    weights[4, 1000:] = weights[0, 1000:]
    assert_equals_reference(weights)


def test_chances_next_to_zero_and_one():
    odds = np.geomspace(1e-18, 1e18, 37)
    assert_equals_reference(np.stack([odds, np.ones(37)], axis=1), [2**53], compared=37)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_random_bits_spoil_only_their_own_rows(dtype):
    weights = np.frombuffer(np.random.default_rng(1).bytes(6000 * dtype.itemsize), dtype)
    weights = weights.reshape(-1, 3)
    counts = np.asarray(jaxfix.multinomial_counts(key(), 10**15, weights, check=False))
    with np.errstate(invalid="ignore"):
        good = (np.isfinite(weights) & (weights >= 0)).all(axis=1)
    assert good.any() and (counts[~good] == -1).all()
    assert (counts[good] >= 0).all() and (counts[good].sum(axis=1) == 10**15).all()


@pytest.mark.parametrize("classes", [5, 5000])
def test_bad_rows(classes):
    weights = np.ones((7, classes), np.float32)
    weights[:3, -1], weights[3:5], weights[6, 0] = [np.nan, np.inf, -1e-40], 0, np.nan
    counts = jaxfix.multinomial_counts(key(), np.array([9, 9, 9, 9, 0, 9, 0]), weights, check=False)
    assert_array_equal(counts.sum(axis=1), [-classes] * 4 + [0, 9, -classes])
    assert counts.min() == -1 and not counts[4].any()


def test_zeros_that_pad_a_row_change_no_count():
    weights = random_rows(0, (3, 700))
    padded = jaxfix.multinomial_counts(key(), 10**5, np.pad(weights, ((0, 0), (0, 9000))))
    assert_array_equal(padded[:, :700], jaxfix.multinomial_counts(key(), 10**5, weights))
