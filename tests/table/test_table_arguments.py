"""Shapes, dtypes and bad input of a table's methods."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxfix import WeightTable
from tests.calls import assert_same_results
from tests.helpers import key

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, jnp.float8_e4m3fn, np.float64])
def test_other_dtypes_are_stored_as_float32(dtype, log):
    table = WeightTable(np.array([1, 0, 1], dtype), log=log)
    assert_same_results(table, WeightTable(np.float32([1, 0, 1]), log=log))


def test_numpy_integers_are_not_wrapped():
    table = WeightTable(np.array([2**32, 0, 0])).set(np.array([1, 2**32 + 2]), np.array([2**33, 1]))
    assert_array_equal(table.weights, [2.0**32, 2.0**33, 0])
    assert_array_equal(table.set(np.array([0]), 10**30).weights[0], np.float32(1e30))
    assert np.isnan(table.probability(np.array([2**32, -(2**32)]))).all()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint32, np.int64, np.uint64])
def test_every_dtype_of_indices(dtype, x64):
    indices = jnp.asarray(np.array([1, -100]).astype(dtype))
    table = WeightTable(np.zeros(3)).set(indices, jnp.int32(4))
    assert_array_equal(table.weights, [0, 4, 0])
    assert_array_equal(table.probability(indices), [1, np.nan])


def test_values_are_rounded_to_the_table_s_dtype():
    table = WeightTable(jnp.ones(2, jnp.bfloat16)).set(np.arange(2), jnp.array([1.001, 257.5]))
    assert_same_results(table, WeightTable(jnp.array([1, 258], jnp.bfloat16)))


def test_a_table_is_immutable_and_owns_its_weights():
    weights = np.ones(4096, np.float32)
    table = WeightTable(weights)
    weights[:] = 0
    assert_array_equal(table.weights, 1)
    with pytest.raises(AttributeError):
        table.weights = weights
    assert not jax.typeof(WeightTable(jnp.full(3, 1.0)).weights).weak_type


def test_a_bad_row_is_legal_until_it_is_drawn_from():
    table = WeightTable(np.array([[1, 2], [-np.inf, -np.inf]]), log=True)
    with pytest.raises(
        ValueError, match="sample: row 1, at draw 0, has no mass: every logit is -inf"
    ):
        table.sample(key(), 1)
    assert_array_equal(table.sample(key(), 2, check=False)[1], [-1, -1])
    assert table.sample(key(), 0).shape == (2, 0)


@pytest.mark.parametrize("shape", [(2, 0), (0, 5), (2, 5)])
@pytest.mark.parametrize("count", [0, 3])
def test_empty_arrays(shape, count):
    table, outside = WeightTable(np.ones(shape)), np.full(count, 5)
    assert_same_results(table.set(outside, 2.0), table)
    assert_array_equal(table.probability(outside), np.full((shape[0], count), np.nan))
    assert table.sample(key(), 0).shape == (shape[0], 0)


def test_no_gradient_passes():
    def total(weights, values):
        table = WeightTable(weights).set(np.arange(2), values)
        return table.probability(np.arange(2)).sum() + table.weights.sum()

    assert_array_equal(jax.grad(total, (0, 1))(jnp.ones(2), jnp.ones(2)), 0)
    by_leaf = jax.grad(lambda table: table.probability(np.arange(1)).sum(), allow_int=True)
    assert_array_equal(by_leaf(WeightTable(jnp.ones(3))).weights, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: WeightTable(1.0), ValueError, "weights with an axis of classes"),
        (lambda t: WeightTable(np.ones(2, complex)), TypeError, "real weights"),
        (lambda t: WeightTable([1, 2]), TypeError, "for weights, got list"),
        (lambda t: jax.jit(WeightTable)(np.ones(2), log=True), TypeError, "static log"),
        (lambda t: WeightTable(np.ones(0)).sample(key(), 1), ValueError, "at least 1 class"),
        (lambda t: t.sample(key(), -1), ValueError, "num_samples from 0"),
        (lambda t: t.sample(key(), 1, dtype=np.int8), ValueError, "wider dtype"),
        (lambda t: t.sample(key(), 1, dtype=np.uint32), TypeError, "signed integer"),
        (lambda t: t.sample(key(), 1, method="residual"), ValueError, "'systematic' for method"),
        (lambda t: t.sample(key(), 2**31, method="stratified"), ValueError, "0 to 2147483647"),
        (lambda t: t.sample(0, 1), TypeError, "jax.random key"),
        (lambda t: t.set(1, 1.0), ValueError, "got a scalar"),
        (lambda t: t.set(np.ones(2), 1.0), TypeError, "integers for indices"),
        (lambda t: t.set(np.arange(2), np.ones(3)), ValueError, "broadcast values"),
        (lambda t: t.set(np.arange(2), np.ones((3, 2, 2))), ValueError, "broadcast values"),
        (lambda t: t.set(np.arange(2), 1j), TypeError, "real values"),
        (lambda t: t.probability(np.ones((3, 1), int)), ValueError, r"rows of shape \(2,\)"),
        (lambda t: t.probability(np.ones(2, bool)), TypeError, "integers for indices"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=f"WeightTable.*{message}"):
        call(WeightTable(np.ones((2, 200))))
