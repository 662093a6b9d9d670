"""`categorical`, `choice` and `permutation` take what their `jax.random` namesakes take."""

import inspect
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import assert_distributed, key, keys, softmax

CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
BOTH = (True, False)


def categorical_forms():
    for axis, prefix, replace in itertools.product(
        (0, 1, -1), (None, (), (2,), (1, 2), (0,)), BOTH
    ):
        shape = prefix and (*prefix, *np.delete(CUBE.shape, axis).tolist())
        yield (CUBE, axis, None if prefix == () else shape, replace), {}
    for dtype in (np.float16, jnp.bfloat16, np.float64):
        yield (CUBE.astype(dtype),), {"mode": "high"}
    for shape in (None, (), 3, [3], (np.int64(2), 2), np.array([2, 2])):
        yield (CUBE[0, 0],), {"shape": shape}
    yield (CUBE[:, :1],), {"shape": (5, 2, 7)}
    yield (CUBE[:0],), {}
    yield (CUBE[0, 0],), {"replace": False, "mode": "low", "out_sharding": None}


def choice_forms():
    for shape, replace, weighted in itertools.product(((), (2,), [1, 2]), BOTH, BOTH):
        for a, axis, n in [(5, 0, 5), (CUBE, 0, 2), (CUBE, 1, 3), (CUBE.astype(np.int8), 2, 4)]:
            yield (a, shape, replace, np.ones(n) if weighted else None, axis), {}
    for a in (np.int8(5), np.array(5), jnp.uint8(5), 5.0, np.arange(5), CUBE > 3, CUBE * 1j):
        for replace in BOTH:
            yield (a, (2,), replace), {}
    for a in (0, 5, np.int8(5), np.zeros(0)):
        yield (a, (0, 2)), {}
    for dtype in (bool, np.int32, np.float16):
        yield (3,), {"p": np.ones(3, dtype), "replace": False, "mode": "high"}
    yield (CUBE, (2,)), {"axis": -1}
    yield (keys(3), (2,), False), {}


def permutation_forms():
    for x in (0, 5, np.int8(5), np.array(5), jnp.uint8(5), np.arange(5), np.zeros(0), keys((3, 2))):
        yield (x,), {}
    yield (5, -1, True), {}
    for x, axis, independent in itertools.product((CUBE, CUBE > 3, CUBE[:0]), (0, 1, -1), BOTH):
        yield (x, axis, independent), {"out_sharding": None}


@pytest.mark.parametrize("wide", BOTH)
@pytest.mark.parametrize("forms", [categorical_forms, choice_forms, permutation_forms])
def test_shapes_and_dtypes_are_those_of_jax(forms, wide):
    name = forms.__name__.removesuffix("_forms")

    def result_type(library, args, options):
        result = jax.eval_shape(lambda key: getattr(library, name)(key, *args, **options), key())
        return result.shape, result.dtype

    with jax.enable_x64(wide):
        for form in forms():
            assert result_type(jaxfix, *form) == result_type(jax.random, *form), form


@pytest.mark.parametrize("name", ["categorical", "choice", "permutation"])
def test_signatures_extend_those_of_jax(name):
    own, other = (
        [
            (p.name, p.kind, p.default)
            for p in inspect.signature(getattr(lib, name)).parameters.values()
        ]
        for lib in (jaxfix, jax.random)
    )
    assert own[: len(other)] == other


@pytest.mark.parametrize("replace", BOTH)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_categorical_draws_each_row_along_its_axis(axis, replace, device):
    logits = np.float32(100 * np.random.default_rng(0).permutation(24).reshape(CUBE.shape))
    ranked = np.moveaxis(np.argsort(-logits, axis), axis, 0)
    drawn = jaxfix.categorical(key(), logits, axis, ranked[:2].shape, replace)
    assert_array_equal(drawn, ranked[[0, 0] if replace else [0, 1]])


def test_rows_that_shape_broadcasts_are_independent(device):
    logits = np.float32([[[0, 1, 2]], [[1, 0, 0]]])
    drawn = np.asarray(jaxfix.categorical(key(), logits, shape=(2, 2, 20000)))
    for row, odds in enumerate(softmax(logits)):
        assert_distributed(3 * drawn[:, row, ::2] + drawn[:, row, 1::2], np.outer(odds, odds))


@pytest.mark.parametrize("replace", BOTH)
@pytest.mark.parametrize("p", [None, np.float32([1, 0, 2])])
def test_choice_takes_the_slices_that_an_integer_would_name(p, replace, device):
    indices = jaxfix.choice(key(), 3, (2, 1), replace, p)
    assert_array_equal(jaxfix.choice(key(), CUBE, (2, 1), replace, p, -2), CUBE.take(indices, 1))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_permutation_moves_slices_or_elements_along_its_axis(axis, device):
    order = jaxfix.randperm(key(), CUBE.shape[axis])
    assert_array_equal(jaxfix.permutation(key(), CUBE, axis), CUBE.take(order, axis))
    shuffled = np.asarray(jaxfix.permutation(key(), CUBE, axis, independent=True))
    assert_array_equal(np.sort(shuffled, axis), CUBE)
    orders = np.moveaxis(np.argsort(shuffled, axis), axis, -1).reshape(-1, CUBE.shape[axis])
    assert len(np.unique(orders, axis=0)) > 1


def test_gathering_keeps_subnormals_and_keys(device):
    tiny = np.float32([1e-40, 2e-40, 3e-40])
    assert_array_equal(np.sort(np.asarray(jaxfix.choice(key(), tiny, (3,), False))), tiny)
    drawn = jaxfix.choice(key(), keys(3), (3,), False)
    assert (drawn == keys(3)[jaxfix.randperm(key(), 3)]).all()


def test_mode_has_no_effect(device):
    expected = jaxfix.categorical(key(), CUBE)
    assert_array_equal(jaxfix.categorical(key(), CUBE, mode="high"), expected)
