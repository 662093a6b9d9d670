"""A table's sums equal the reference, and its draws those of multinomial and resample."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxfix
from jaxfix import WeightTable
from tests.helpers import FLOATS, assert_same_bits, key, keys, raises, random_rows, softmax
from tests.reference import table as reference

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("device", "x64")]

F16, BF16, F32, F64 = FLOATS
both_scales = pytest.mark.parametrize("log", [False, True], ids=["weights", "logits"])


def assert_equals_reference(table):
    weights, *sums = map(np.asarray, jax.tree.leaves(table))
    for row, values in enumerate(weights):
        for own, expected in zip(sums, reference.sums(values, table.log), strict=True):
            assert_array_equal(own[row], expected, f"row {row}", strict=True)


def assert_draws_as_from_the_weights(table, draws):
    if table.log:
        shape = (draws, len(table.weights))
        expected = jaxfix.categorical(key(), table.weights, shape=shape, check=False).T
    else:
        expected = jaxfix.multinomial(key(), table.weights, draws, True, check=False)
    assert_array_equal(table.sample(key(), draws, check=False), expected, strict=True)
    for method in ("stratified", "systematic"):
        options = {"method": method, "check": False}
        expected = jaxfix.resample(key(), table.weights, draws, log=table.log, **options)
        assert_array_equal(table.sample(key(), draws, **options), expected, strict=True)


def assert_probabilities(table):
    weights = np.asarray(table.weights).astype(np.float64)
    if table.log:
        with np.errstate(over="ignore"):
            exact = softmax(weights)
    else:
        weights = weights / weights.max(axis=1, keepdims=True)
        exact = weights / weights.sum(axis=1, keepdims=True)
    found = table.probability(np.arange(weights.shape[1]))
    assert found.dtype == np.float32
    assert_allclose(found, exact, rtol=2.0**-16, atol=2.0**-149)


@both_scales
@pytest.mark.parametrize(
    ("rows", "classes", "draws"),
    [(40, 1, 1), (9, 17, 70), (9, 512, 33), (9, 513, 500), (3, 8193, 5000), (1, 70001, 20000)],
)
def test_shapes(rows, classes, draws, log):
    table = WeightTable(random_rows(classes, (rows, classes), log=log), log=log)
    assert_equals_reference(table)
    assert_draws_as_from_the_weights(table, draws)
    assert_probabilities(table)


@both_scales
def test_a_row_whose_total_is_shifted(log):
    weights = np.random.default_rng(0).uniform(1.8, 2, (1, 2**22 + 2**20 + 7)).astype(np.float32)
    table = WeightTable(weights, log=log)
    assert jax.tree.leaves(table)[-1][0, 0] > 0
    assert_equals_reference(table)
    assert_draws_as_from_the_weights(table, 3000)
    assert_allclose(table.probability(np.array([5])), 1 / weights.size, rtol=0.2)


@both_scales
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_values_of_every_size(dtype, log):
    """Random bits, the largest values, subnormals, and tiles far apart or with no mass."""
    bits, rng = np.dtype(f"u{dtype.itemsize}"), np.random.default_rng(0)
    infinity = np.array(np.inf, dtype).view(bits)
    ranges = [(0, infinity), (infinity - 100, infinity), (0, 100)]
    weights = np.stack([rng.integers(*ends, 1500, bits) for ends in ranges]).view(dtype)
    weights = np.concatenate([weights, random_rows(0, (3, 1500), dtype, log)])
    weights[3, :1024], weights[4, 512:] = -np.inf if log else -0.0, weights[2, 512:]
    if log:
        weights[0, ::2] *= -1
    table = WeightTable(weights, log=log)
    assert_equals_reference(table)
    assert_draws_as_from_the_weights(table, 2000)
    assert_probabilities(table)


@both_scales
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_bad_rows(dtype, log):
    weights = random_rows(0, (6, 1500), dtype, log)
    weights[:4, 700] = np.nan, -np.nan, np.inf, np.inf if log else -1
    weights[4] = -np.inf if log else 0
    table = WeightTable(weights, log=log)
    assert_equals_reference(table)
    assert_draws_as_from_the_weights(table, 9)
    missing = np.isnan(table.probability(np.array([0, 1499, 1500, -1])))
    assert_array_equal(missing, [[True] * 4] * 5 + [[False, False, True, True]])


def test_a_batch_of_keys():
    weights = random_rows(0, (3, 1000))
    for batch in (keys(3), keys((4, 1))):
        expected = jaxfix.multinomial(batch, weights, 7, True, dtype=np.int16)
        assert_array_equal(
            WeightTable(weights).sample(batch, 7, dtype=np.int16), expected, strict=True
        )
        strata = WeightTable(weights).sample(batch, 7, method="stratified")
        assert_array_equal(strata, jaxfix.resample(batch, weights, 7, method="stratified"))


@both_scales
@pytest.mark.parametrize(
    ("classes", "updates"),
    [(5, 40), (70001, 30), (1500, 1024), (1500, 1025), (10**6, 1500)],  # A GPU hashes over 1024.
)
def test_the_last_update_of_a_class_wins(classes, updates, log):
    rng, weights = np.random.default_rng(0), random_rows(0, (2, classes), log=log)
    indices = rng.choice([-1, classes, *rng.integers(classes, size=updates)], (2, updates))
    values = random_rows(1, (2, updates), log=log)
    table = WeightTable(weights, log=log).set(indices, values)
    for row, column in np.ndindex(indices.shape):
        if 0 <= indices[row, column] < classes:
            weights[row, indices[row, column]] = values[row, column]
    assert_array_equal(table.weights, weights)
    assert_equals_reference(table)


@both_scales
@pytest.mark.parametrize("dtype", [BF16, F32, F64], ids=str)
@pytest.mark.parametrize("classes", [3, 2600])
def test_wrong_sums_never_lead_outside_the_row(classes, dtype, log):
    """Each row has another choice of leaves spoilt, by zeros, by ones, or by random bits."""
    rng = np.random.default_rng(0)
    leaves, tree = jax.tree.flatten(
        WeightTable(random_rows(0, (128, classes), dtype, log), log=log)
    )
    for i, leaf in enumerate(leaves):
        junk = np.frombuffer(rng.bytes(leaf.nbytes), np.uint8).reshape(128, -1).copy()
        junk[:32], junk[32:64] = 0, 255
        leaves[i] = np.where(np.arange(128)[:, None] >> i & 1, junk.view(leaf.dtype), leaf)
    table, indices = jax.tree.unflatten(tree, leaves), np.array([0, classes - 1])
    for spoilt in (table, table.set(indices, 1.0)):
        draws = spoilt.sample(key(), 50, check=False)
        assert draws.min() >= -1 and draws.max() < classes
        assert spoilt.probability(indices).block_until_ready().shape == (128, 2)


@pytest.mark.parametrize("classes", [5, 3000])
@pytest.mark.parametrize(
    "change",
    [
        lambda w: w.at[1, ::2].set(0),
        lambda w: w.at[1].multiply(2),
        lambda w: w.at[1].multiply(0.999),
        lambda w: w.at[1, 1::2].set(np.nan),
        lambda w: w.at[1, 1::2].multiply(-1),
    ],
)
def test_weights_that_disagree_with_their_sums_are_a_fault(classes, change):
    table = WeightTable(np.float32(np.random.default_rng(0).uniform(1, 2, (2, classes))))
    stale = jax.tree.map(lambda x: change(x) if x.dtype == np.float32 else x, table)
    draws = np.asarray(stale.sample(key(), 50, check=False))
    np.testing.assert_array_equal(draws[0], table.sample(key(), 50)[0])
    assert (draws[1] == -1).all()
    with raises(r"row 1, at draw 0, .* stored sums"):
        jax.jit(lambda table: table.sample(key(), 50))(stale).block_until_ready()


@pytest.mark.parametrize("log", [False, True])
def test_a_table_restored_with_the_wrong_log_is_a_fault(log):
    leaves = jax.tree.leaves(WeightTable(np.float32([1, 2, 0, 4]), log=log))
    like = jax.tree.structure(WeightTable(np.ones(4), log=not log))
    with pytest.raises(ValueError, match=r"WeightTable\.sample: the row"):
        jax.tree.unflatten(like, leaves).sample(key(), 3)


@pytest.mark.parametrize("dtype", [np.float32, jax.numpy.bfloat16])
def test_set_keeps_a_float64_that_is_subnormal_in_the_table(dtype, x64):
    table = WeightTable(np.zeros(3, dtype)).set(np.array([1]), jax.numpy.array([1e-39]))
    assert_same_bits(table.weights, np.array([0, 1e-39, 0]).astype(dtype))
