"""The shuffle with random access: its definition, every back end against it, and its statistics."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_array_equal

import jaxfix
from benchmarks.plain import STAND_INS
from tests.calls import collectives
from tests.helpers import SIGNIFICANCE, assert_distributed, assert_share, key, keys, raises
from tests.plain.exports import export
from tests.recipes.pages import run_section
from tests.records import Kind, Record
from tests.reference.streams import MASK, Stream

pytestmark = pytest.mark.usefixtures("device")

PURPOSE = 64
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]


def by_row(key, n, indices):
    """Each key of a batch, typed or legacy, serves a row of indices."""
    rank = key.ndim - (key.dtype == np.uint32)
    return jaxfix.shuffle_index(jnp.expand_dims(key, rank) if rank else key, n, indices.astype(int))


RECORDS = [
    Record(
        "shuffle_index",
        Kind.ROW_SAMPLER,
        calls={"": lambda key, x, y: by_row(key, (y * 1024).astype(int), x.astype(np.float32) * 8)},
        exports={
            "shuffle_index": lambda key, x: [by_row(key, n, x[:, :20] * 8) for n in (100, 10**9)],
        },
        from_device={"": lambda key, x, y, on: by_row(key, on.two * on.two, x)},
    )
]


def round_keys(key, n):
    return Stream(key).blocks(PURPOSE, n & MASK, n >> 32, step=1)


def defined(words, n, indices, pairs=None):
    """The definition. `words` is `[..., 4]`, and broadcasts against the indices."""
    bits = max((n - 1).bit_length() // 2, 2)
    columns, rows = 2**bits, max(-(-n // 2**bits), 4)

    def shift(x, key, size):
        x = x * 0x9E3779B9 + key & MASK
        return ((x ^ x >> 16) * 0xBB67AE85 & MASK) * size >> 32

    cells, *words = np.broadcast_arrays(np.uint64(indices), *np.moveaxis(words, -1, 0))
    cells, walking = cells.copy(), np.ones(cells.shape, bool)
    while walking.any():
        row, column = np.divmod(cells[walking], columns)
        column_key, row_key, column_step, row_step = (word[walking] for word in words)
        for pair in range(pairs or max(math.ceil(42 / bits), 6)):
            column = (column + shift(row, column_key + pair * column_step, columns)) % columns
            row = (row + rows - shift(column, row_key + pair * row_step, rows)) % rows
        cells[walking] = row * columns + column
        walking = cells >= n
    return cells


def expected(key, n, indices):
    return defined(round_keys(key, n), n, indices)


def edge_sizes(largest):
    """Both sides of each power of two, where the grid's shape and the rounds change, and more."""
    sizes = {2**bits + step for bits in range(65) for step in (-1, 0, 1)}
    sizes |= {3 * 2**bits + 1 for bits in range(63)}
    return sorted(n for n in sizes if 0 < n <= min(largest + 1, 2**64 - 1))


def some_indices(n, count):
    inner = np.random.default_rng(n).integers(n, size=count - 2, dtype=np.uint64)
    return np.concatenate([np.uint64([0, n - 1]), inner])


def without_kernels(device, function, *arguments):
    return export(function, STAND_INS[device.platform], *arguments).call(*arguments)


unchecked = functools.partial(jaxfix.shuffle_index, check=False)


@functools.cache
def edge_cases(dtype):
    """A row for each n. The last two indices of each are outside it, unless the dtype has none."""
    sizes = edge_sizes(np.iinfo(dtype).max)
    inside = np.stack([some_indices(n, 19) for n in sizes])
    n = np.uint64(sizes)[:, None]
    indices = np.concatenate([inside, n, n * 0 + (2**64 - 1)], axis=1).astype(dtype)
    wanted = np.full(indices.shape, -1).astype(dtype)
    for row, size in enumerate(sizes):
        valid = [0 <= index < size for index in indices[row].tolist()]
        wanted[row, valid] = expected(key(), size, indices[row, valid])
    return n, indices, wanted


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_the_kernels_equal_the_definition(dtype):
    n, indices, wanted = edge_cases(dtype)
    for x64 in (True, False)[: 1 + (dtype.itemsize < 8)]:
        with jax.enable_x64(x64):
            assert_array_equal(unchecked(key(), n, indices), wanted, strict=True)


@pytest.mark.parametrize(
    "dtype", ["uint32", "uint64", pytest.param("int8", marks=pytest.mark.exhaustive)]
)
def test_other_platforms_equal_the_definition(dtype, device):
    n, indices, wanted = edge_cases(np.dtype(dtype))
    with jax.enable_x64(dtype == "uint64"):
        places = without_kernels(device, lambda k, i: unchecked(k, n, i), key(), indices)
    assert_array_equal(places, wanted, strict=True)


def test_other_platforms_take_a_long_key_and_bad_traced_sizes(device):
    long_key, n = jax.random.key(0, impl="rbg"), np.int32([0, -5, 2**15 + 1, 2**15, 9])
    places = without_kernels(device, unchecked, long_key, n, np.int16(8))
    good = [int(expected(long_key, size, [8])[0]) for size in (2**15, 9)]
    assert places.tolist() == unchecked(long_key, jnp.asarray(n), np.int16(8)).tolist()
    assert places.tolist() == [-1, -1, -1, *good]


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_other_platforms_keep_sharded_indices_where_they_are(kind):
    """The devices agree by an all-reduce on when no index has further to walk."""
    mesh = jax.make_mesh((4,), ("a",), (kind,), devices=jax.devices("cpu"))
    with jax.default_device(jax.devices("cpu")[0]), jax.set_mesh(mesh):
        arguments = key(), jnp.int32(33), jax.device_put(np.arange(32), jax.P("a"))
        compiled = jax.jit(export(unchecked, "tpu", *arguments).call).lower(*arguments).compile()
        places = compiled(*arguments)
    assert_array_equal(places, expected(key(), 33, range(32)))
    assert collectives(compiled) <= {"all-reduce"}


def test_the_values_are_pinned(x64):
    n = np.uint64([10, 1000, 10**9, 2**64 - 1])
    places = jaxfix.shuffle_index(key(2024), n, np.uint64(7))
    assert places.tolist() == [8, 688, 572556560, 13442719005511329574]


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("key_shape", "n_shape", "index_shape"),
    [
        ((), (), ()),
        ((), (), (3, 40001)),
        ((3,), (3,), ()),
        ((3, 1), (), (700,)),
        ((), (3,), (5, 1)),
        ((2, 1, 1), (3, 1), (2, 1, 300)),
        ((2, 1, 1), (), (3, 1)),
        ((2, 1, 1), (), (2, 3, 5)),
        ((2, 1), (), (0,)),
    ],
    ids=str,
)
def test_keys_sizes_and_indices_broadcast(key_shape, n_shape, index_shape):
    rng, batch = np.random.default_rng(0), keys(key_shape)
    n, indices = rng.integers(50, 300, n_shape), rng.integers(50, size=index_shape)
    which, sizes, listed = np.broadcast_arrays(np.arange(batch.size).reshape(key_shape), n, indices)
    wanted = np.zeros(listed.shape, np.int32)
    for number, own in enumerate(batch.ravel()):
        for size in np.unique(n).tolist():
            chosen = (which == number) & (sizes == size)
            wanted[chosen] = expected(own, size, np.arange(50))[listed[chosen]]
    assert_array_equal(jaxfix.shuffle_index(batch, n, indices), wanted, strict=True)


def test_every_n_up_to_2000_is_a_bijection():
    n, indices = np.arange(1, 2001)[:, None], np.arange(2000)
    places = np.asarray(unchecked(keys(2000)[:, None], n, indices)).view(np.uint32)
    assert_array_equal(np.sort(places).view(np.int32), np.where(indices < n, indices, -1))


@pytest.mark.kernels
@pytest.mark.parametrize(
    "middle",
    [
        2**12,
        2**15,
        255**2,
        2**16,
        1000**2,
        2**21,
        pytest.param(2**26, marks=pytest.mark.exhaustive),
    ],
)
def test_a_bijection_on_both_sides_of_powers_of_two_and_squares(middle):
    indices = jnp.arange(middle + 1)
    for size in (middle - 1, middle, middle + 1):
        places = np.asarray(unchecked(key(size), size, indices))
        is_taken = np.zeros(size, bool)
        is_taken[places[:size]] = True
        assert is_taken.all() and (places[:size] >= 0).all() and (places[size:] == -1).all()


@pytest.mark.parametrize("n", [2**31 - 1, 2**32 - 1, 2**32 + 1, 2**63 - 1, 2**63 + 1, 2**64 - 1])
def test_samples_of_the_largest_sizes_are_distinct_and_spread(n, x64):
    steps = np.arange(1, 20001, dtype=np.uint64)
    indices = np.concatenate([steps - 1, n - steps, steps * (n // 20001)])
    places = np.asarray(jaxfix.shuffle_index(key(), n, indices))
    assert places.max() < n and len(np.unique(places)) == len(np.unique(indices)) == len(indices)
    assert_distributed((places // (n // 100 + 1)).astype(int), np.ones(100))
    assert_distributed((places % 128).astype(int), np.ones(128))


def p_of_all_orders(places):
    n = places.shape[1]
    counts = np.unique(places.astype(int) @ n ** np.arange(n), return_counts=True)[1]
    return scipy.stats.chisquare(np.pad(counts, (0, math.factorial(n) - len(counts)))).pvalue


def p_of_kept_distances(places, n, distance):
    """Too few rounds show first in pairs of indices that stay as far apart as they were."""
    gaps = (places[:, 1::2].astype(int) - places[:, ::2].astype(int)) % n
    return scipy.stats.binomtest(int((gaps == distance).sum()), gaps.size, 1 / (n - 1)).pvalue


def shuffled(count, n, indices):
    return np.asarray(jaxfix.shuffle_index(keys(count, n)[:, None], n, np.int32(indices)))


def with_fewer_rounds(count, n, indices, pairs):
    words = np.random.default_rng(0).integers(2**32, size=(count, 1, 4), dtype=np.uint64)
    return defined(words, n, indices, pairs)


@pytest.mark.parametrize("n", range(2, 9))
@pytest.mark.parametrize("count", [2**16, pytest.param(2**20, marks=pytest.mark.exhaustive)])
def test_all_orders_are_equally_likely(n, count):
    assert p_of_all_orders(shuffled(count, n, range(n))) > SIGNIFICANCE


@pytest.mark.parametrize(("n", "pairs"), [(4, 2), (8, 2)])
def test_too_few_rounds_fail_the_test_of_orders(n, pairs):
    assert p_of_all_orders(with_fewer_rounds(2**16, n, range(n), pairs)) < SIGNIFICANCE


@pytest.mark.parametrize(("n", "too_few"), [(16, 4), (129, 3), (2049, 2), (2**14, 2)])
def test_neighbours_lose_their_distance_but_not_in_too_few_rounds(n, too_few):
    indices = range(min(n, 16))
    assert p_of_kept_distances(shuffled(2**16, n, indices), n, 1) > SIGNIFICANCE
    assert p_of_kept_distances(with_fewer_rounds(2**16, n, indices, too_few), n, 1) < SIGNIFICANCE


@pytest.mark.parametrize(
    "n",
    [15, 16, 17, 63, 64, 65]
    + [pytest.param(n, marks=pytest.mark.exhaustive) for n in (24, 25, 26, 255, 256, 257)],
)
def test_parity_fixed_points_and_the_joint_places_of_neighbours(n):
    places = shuffled(4096, n, range(n))
    inversions = sum((places[:, i, None] > places[:, i:]).sum(axis=1) for i in range(n))
    assert_share(inversions % 2, 0.5)
    fixed = (places == np.arange(n)).sum(axis=1)
    poisson = scipy.stats.poisson(1)  # At these sizes it is exact to 1e-9.
    assert_distributed(fixed.clip(max=5), [*poisson.pmf(range(5)), poisson.sf(4)])
    for neighbours in ([0, 1], [n - 2, n - 1]):
        first, second = shuffled(2**16, n, neighbours).T
        assert_distributed(first * n + second, 1 - np.eye(n))


@pytest.mark.parametrize("n", [2**16 - 1, 2**16 + 1, 1000**2, 2**30, 2**30 + 1])
def test_the_gaps_between_places_at_large_sizes(n):
    """The second index is beside the first in the grid, and the third below it."""
    places = shuffled(2**18, n, [0, 1, 2 ** ((n - 1).bit_length() // 2)]).astype(int)
    gaps = (places[:, 1:] - places[:, :1]) % n
    for values in (places[:, 0], *gaps.T):
        assert_distributed(values % 64, np.ones(64))
        assert_distributed(values * 64 // n, np.ones(64))


def test_another_n_gives_an_unrelated_order():
    first, second = (jaxfix.shuffle_index(key(), n, jnp.arange(9000)) for n in (9000, 9001))
    assert_share(first == second, 1 / 9001)


@pytest.mark.parametrize("dtype", list(map(np.dtype, ["i1", "u4", "i8", "u8"])), ids=str)
def test_a_traced_n_of_any_dtype(dtype, x64):
    places = jax.jit(jaxfix.shuffle_index)(key(), dtype.type(100), np.arange(100))
    assert_array_equal(places, expected(key(), 100, np.arange(100)))
    assert unchecked(key(), jnp.array([0, -1]).astype(dtype), np.int8(0)).tolist() == [-1, -1]


def test_scalars_and_numpy_s_64_bits_without_x64():
    wanted = expected(key(), 10, [3])[0]
    for n, index in [(10, 3), (np.int64(10), np.uint64(3)), (jnp.int8(10), np.array(3))]:
        assert jaxfix.shuffle_index(key(), n, index) == wanted
    assert unchecked(key(), 10, np.int64([2**32 + 3, 3 - 2**32, 3])).tolist() == [-1, -1, wanted]


def test_a_symbolic_n():
    def order(key, x):
        return jaxfix.shuffle_index(key, x.shape[0], jnp.arange(x.shape[0]))

    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    exported = jax.export.export(jax.jit(order), disabled_checks=jaxfix.EXPORT_CHECKS)(key(), x)
    assert_array_equal(exported.call(key(), np.float32(range(9))), expected(key(), 9, range(9)))


@pytest.mark.parametrize(
    ("n", "indices", "error", "message"),
    [
        (0, 0, ValueError, "n of at least 1, got 0"),
        (np.array([3, -2]), 0, ValueError, "n of at least 1, got -2"),
        (2**64, 0, OverflowError, r"n below 2\*\*64"),
        (1e9, 0, TypeError, "integers for n, got dtype float64"),
        (5, np.float32(1), TypeError, "integers for indices, got dtype float32"),
        (5, True, TypeError, "integers for indices, got dtype bool"),
        (5, [0, 1], TypeError, "got list. Convert it with jnp.asarray"),
        (129, np.int8(0), ValueError, "dtype int8 serves only up to n = 128"),
        (2**31 + 1, np.int64(0), ValueError, "dtype int32 .* jax_enable_x64"),
        (2**32, np.uint64(2**32), OverflowError, "uint32 cannot hold"),
        (np.array([5, 6]), np.arange(3), ValueError, r"n of shape \(2,\) against indices of"),
    ],
)
def test_bad_arguments(n, indices, error, message):
    with pytest.raises(error, match=message):
        unchecked(key(), n, indices)


@pytest.mark.parametrize(
    ("n", "index", "cause"),
    [
        (5, 5, r"an index outside range\(n\)"),
        (5, -1, r"an index outside range\(n\)"),
        (0, 0, "an n below 1"),
        (-7, 0, "an n below 1"),
        (129, 0, "an n too large for the indices' dtype"),
    ],
)
def test_a_fault_names_its_element_and_cause(n, index, cause):
    arguments = key(), jnp.array([128, n, n]), np.int8([127, index, index])
    for function in (jaxfix.shuffle_index, jax.jit(jaxfix.shuffle_index)):
        with raises(f"shuffle_index: element 1 has {cause}.*check=False"):
            function(*arguments).block_until_ready()
    assert unchecked(*arguments).tolist() == [expected(key(), 128, [127])[0], -1, -1]


@pytest.mark.parametrize(("check", "bytes_an_index"), [(False, 0), (None, 1)])
def test_memory_does_not_follow_n(check, bytes_an_index):
    function = jax.jit(lambda key, i: jaxfix.shuffle_index(key, 2**31, i, check=check))
    compiled = function.lower(key(), jax.ShapeDtypeStruct((10**7,), np.int32)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < bytes_an_index * 10**7 + 4096


def test_the_manual_s_loader_covers_each_epoch_once_on_any_number_of_hosts():
    loader = run_section("shuffling.md")["host_batch"]
    whole, shared = (
        np.array([[loader(key(), s, 50, 12, h, hosts) for h in range(hosts)] for s in range(12)])
        for hosts in (1, 3)
    )
    assert_array_equal(whole.ravel(), shared.ravel())
    epochs = whole.reshape(3, 48)
    assert all(len(set(epoch)) == 48 for epoch in epochs)
    assert set(epochs.ravel()) == set(range(50)) and (epochs[0] != epochs[1]).any()
