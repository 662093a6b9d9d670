"""Shuffles are uniform, and bounded integers unbiased."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.csgraph
import scipy.stats
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import SIGNIFICANCE, assert_distributed, assert_share, key, keys

pytestmark = pytest.mark.usefixtures("device")


def shuffles(count, n, k=None):
    return np.asarray(jaxfix.randperm(keys(count), n, k=k))


def cycle_counts(rows):
    count, n = rows.shape
    targets = (rows + n * np.arange(count)[:, None]).ravel()
    graph = scipy.sparse.csr_array((np.ones(rows.size), targets, np.arange(rows.size + 1)))
    labels = scipy.sparse.csgraph.connected_components(graph, connection="strong")[1]
    return np.bincount(np.unique(labels, return_index=True)[1] // n)


def assert_normal(value, mean, variance):
    assert 2 * scipy.stats.norm.sf(abs(value - mean) / math.sqrt(variance)) > SIGNIFICANCE


def assert_every_order_is_as_likely(rows, n):
    shape = (n,) * rows.shape[1]
    expected = np.zeros(shape)
    expected[tuple(np.array(list(itertools.permutations(range(n), len(shape)))).T)] = 1
    assert_distributed(np.ravel_multi_index(rows.T, shape), expected)


@pytest.mark.parametrize(("n", "k"), [*((n, None) for n in range(2, 8)), (7, 3), (13, 2), (19, 3)])
def test_all_orders(n, k):
    assert_every_order_is_as_likely(shuffles(400000, n, k), n)


def test_independent_rows_of_one_array():
    tiled = np.tile(np.arange(3), (100000, 1))
    rows = np.asarray(jaxfix.permutation(key(), tiled, 1, independent=True))
    assert_every_order_is_as_likely(rows, 3)
    assert_distributed(3 * rows[::2, 0] + rows[1::2, 0], np.ones(9))


@pytest.mark.parametrize(("n", "count"), [(16, 20000), (256, 2000), (1024, 1000), (8192, 200)])
def test_half_are_odd(n, count):
    assert_share((n - cycle_counts(shuffles(count, n))) % 2, 0.5)


@pytest.mark.parametrize(("n", "count"), [(1000, 2000), (5000, 400), (100000, 20), (2**20 + 1, 2)])
def test_fixed_points_cycles_ascents_and_places(n, count):
    rows, places = shuffles(count, n), np.arange(n)
    assert (np.sort(rows) == places).all()
    assert_share(rows == places, 1 / n)
    odds = 1 / (places + 1)
    assert_normal(cycle_counts(rows).mean(), odds.sum(), (odds * (1 - odds)).sum() / count)
    assert_normal((np.diff(rows) > 0).sum(1).mean(), (n - 1) / 2, (n + 1) / 12 / count)
    for bins in (places * 32 // n, places % 32):
        sizes = np.bincount(bins)
        assert_distributed(32 * bins + bins[rows], np.outer(sizes, sizes))


def test_neighbours_in_the_input_keep_no_order_through_a_partition():
    places = np.argsort(shuffles(400, 5000))[:, :4000].reshape(-1, 4)
    assert_every_order_is_as_likely(np.argsort(places), 4)
    assert_distributed(places[:, 0] // 500 * 10 + places[:, 1] // 500, np.ones(100))


@pytest.mark.parametrize(("n", "k"), [(4, None), (5000, None), (10**9, 4)])
def test_neighbouring_seeds_are_independent(n, k):
    rows = np.asarray(jaxfix.randperm(jax.vmap(key)(np.arange(2000)), n, k=k)) // (n // 4)
    assert_distributed(4 * rows[::2, 0] + rows[1::2, 0], np.ones(16))
    assert_distributed(4 * rows[:1000, -1] + rows[1000:, -1], np.ones(16))


@pytest.mark.parametrize(("n", "k"), [(32000, 5000), (10**9, 1000), (3 * 2**61, 1000)])
def test_a_few_of_many_are_distinct_and_even(n, k, x64):
    rows = shuffles(100, n, k)
    assert (np.diff(np.sort(rows)) > 0).all()
    assert_distributed(np.arange(k) * 8 // k * 8 + rows // (n // 8), np.ones(64))
    assert_distributed(rows % 8, np.ones(8))


def test_bounded_integers_have_no_modulo_bias():
    assert_share(jaxfix.choice(key(), 10**9, (10**6,)) < 294967296, 0.294967296)
    with jax.enable_x64(True):
        drawn = np.asarray(jaxfix.choice(key(), 3 * 2**61, (10**5,)))
    assert_distributed(drawn // 2**61 * 3 + drawn % 3, np.ones(9))


@pytest.mark.parametrize("n", [0, 100, 50000, 100000])
def test_the_spellings_of_a_shuffle_agree(n):
    whole = np.asarray(jaxfix.randperm(key(), n))
    assert_array_equal(np.sort(whole), np.arange(n))
    assert_array_equal(jaxfix.randperm(key(), n, k=n), whole)
    assert_array_equal(jaxfix.permutation(key(), n), whole)
    for k in (n // 20, n):
        assert_array_equal(jaxfix.choice(key(), n, (k,), False), jaxfix.randperm(key(), n, k=k))


@pytest.mark.parametrize(
    ("dtype", "n"),
    [(np.float16, 2049), (jnp.bfloat16, 257), (np.uint8, 256), (np.int8, 128), (np.uint16, 65536)],
)
def test_the_largest_shuffle_that_a_dtype_holds(dtype, n):
    drawn = np.asarray(jaxfix.randperm(key(), n, dtype=dtype))
    assert drawn.dtype == dtype
    assert_array_equal(drawn.astype(np.int32), jaxfix.randperm(key(), n))
    with pytest.raises(ValueError, match=f"n = {n + 1}, but dtype {np.dtype(dtype)} .* n = {n}"):
        jaxfix.randperm(key(), n + 1, dtype=dtype)


@pytest.mark.parametrize(("dtype", "n"), [(np.float32, 2**24 + 1), (np.float64, 2**53 + 1)])
def test_the_largest_range_that_a_wide_float_holds(dtype, n, x64):
    drawn = np.asarray(jaxfix.randperm(key(), n, k=99, dtype=dtype))
    assert_array_equal(drawn.astype(np.int64), jaxfix.randperm(key(), n, k=99))
    with pytest.raises(ValueError, match=f"only up to n = {n}"):
        jaxfix.randperm(key(), n + 1, k=99, dtype=dtype)
