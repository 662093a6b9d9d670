"""Shuffle kernels equal the sequential reference, on both sides of each boundary of a format."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from jaxfix._backend import host
from tests.helpers import key, keys
from tests.reference import shuffles, streams
from tests.reference.streams import Stream

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("device")]


def assert_equals_reference(rows, n, k=None):
    batch = keys(rows, n % 1000)
    drawn = np.asarray(jaxfix.randperm(batch, n, k=k))
    for row in sorted({0, rows // 2, rows - 1}):
        assert_array_equal(drawn[row], shuffles.randperm(Stream(batch[row]), n, k))


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(
    ("rows", "n"),
    [
        *[(700, n) for n in (1, 2, 5, 513)],
        *[(3, n) for n in (4095, 4096, 4097, 8192, 8193, 100000)],  # One leaf, two, and more.
        (1, 2**20),  # The most for one level of partitioning.
        (2, 2**20 + 1),
    ],
)
def test_whole(rows, n, wide):
    with jax.enable_x64(wide):
        assert_equals_reference(rows, n)


@pytest.mark.parametrize(
    ("rows", "n", "k"),
    [
        (700, 7, 1),
        (300, 20, 3),
        (3, 600, 119),
        (3, 600, 120),  # From here, the start of a whole shuffle.
        (3, 13000, 2048),  # The most draws with no workspace.
        (3, 13000, 2049),
        (2, 2**31, 1000),
    ],
)
def test_partial(rows, n, k):
    assert_equals_reference(rows, n, k)


@pytest.mark.parametrize("k", [100, 3000])
@pytest.mark.parametrize("n", [2**32 + 1, 3 * 2**61, 2**63 - 1])
def test_partial_of_a_huge_range(n, k, x64):
    assert_equals_reference(2, n, k)


def test_uint32_holds_its_whole_range():
    drawn = jaxfix.randperm(key(), 2**32, k=50, dtype=np.uint32)
    assert_array_equal(drawn, shuffles.randperm(Stream(key()), 2**32, 50))


@pytest.mark.parametrize("n", [1, 10, 10**9, 3 * 2**61])
def test_bounded_integers(n, x64):
    stream = Stream(key())
    assert_array_equal(jaxfix.choice(key(), n, (20001,)), shuffles.randint(stream, n, 20001))
    assert stream.rejections > 1000 or n < 2**61


def test_a_rejected_swap_word_is_drawn_again():
    """About one key in a thousand has one at this size."""
    sizes = np.arange(4096, 0, -1, dtype=np.uint64)
    words = (Stream(np.uint32([0, seed])).words32(streams.SWAP, 4096) for seed in range(10**4))
    seed = next(i for i, w in enumerate(words) if (w * sizes % 2**32 < 2**32 % sizes).any())
    stream = Stream(key(seed))
    assert_array_equal(jaxfix.randperm(key(seed), 4096), shuffles.randperm(stream, 4096))
    assert stream.rejections > 0


@pytest.mark.skipif(not host.rigged, reason="needs the rigged build")
def test_the_rigged_build_makes_an_oversize_leaf():
    assert max(map(len, shuffles.leaves(Stream(keys(3, 0)[0]), 100000))) > 2 * shuffles.LEAF


def test_independent_rows_take_their_positions():
    shuffled = jaxfix.permutation(key(), np.tile(np.arange(5000), (3, 1)), axis=1, independent=True)
    assert_array_equal(shuffled, [shuffles.randperm(Stream(key(), row), 5000) for row in range(3)])
