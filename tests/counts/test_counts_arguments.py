"""Shapes, dtypes and bad input of multinomial_counts."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxfix import multinomial_counts
from tests.helpers import key, keys

pytestmark = pytest.mark.usefixtures("device")

P = np.float32([1, 0, 3])
unchecked = jax.jit(lambda *operands: multinomial_counts(*operands, check=False))


def test_it_takes_the_arguments_of_jax():
    own, theirs = (
        inspect.signature(f).parameters for f in (multinomial_counts, jax.random.multinomial)
    )
    assert list(own) == [*theirs, "check"]
    assert all((own[n].kind, own[n].default) == (x.kind, x.default) for n, x in theirs.items())


@pytest.mark.parametrize(
    ("key_shape", "n_shape", "rows", "shape", "expected"),
    [
        ((), (), (), None, ()),
        ((), (2,), (4, 1), None, (4, 2)),
        ((5, 1), (2,), (), None, (5, 2)),
        ((), (2,), (), (4, 2), (4, 2)),
        ((2,), (), (1,), [4, 2], (4, 2)),
        ((), (0,), (), None, (0,)),
    ],
)
def test_shapes(key_shape, n_shape, rows, shape, expected):
    n = np.arange(np.prod(n_shape, dtype=int)).reshape(n_shape) + 10**9
    counts = multinomial_counts(keys(key_shape), n, np.tile(P, (*rows, 1)), shape=shape, unroll=4)
    assert (counts.shape, counts.dtype) == ((*expected, 3), np.int32)
    whole = np.broadcast_to(n, expected), np.broadcast_to(P, counts.shape)
    assert_array_equal(counts, multinomial_counts(keys(key_shape), *whole))
    assert len(np.unique(counts[..., 0])) == counts[..., 0].size


@pytest.mark.parametrize(
    ("dtype", "most"),
    [
        *[(np.int8, 127), (np.int32, 2**31 - 1), (np.int64, 2**53), (jnp.bfloat16, 256)],
        *[(np.float16, 2048), (np.float32, 2**24), (np.float64, 2**53)],
    ],
)
def test_a_dtype_takes_every_n_that_it_holds(dtype, most, x64):
    counts = multinomial_counts(key(), jnp.array([most, most + 1]), P, dtype=dtype, check=False)
    assert counts.dtype == dtype
    expected = [multinomial_counts(key(), most, P), [-1] * 3]
    assert_array_equal(np.asarray(counts).astype(np.int64), expected)
    with pytest.raises(ValueError, match=f"multinomial_counts got n = {most + 1}, but"):
        multinomial_counts(key(), most + 1, P, dtype=dtype)


@pytest.mark.parametrize(
    "dtype", [np.int8, np.uint8, np.uint32, np.uint64, np.float16, jnp.bfloat16, np.float64]
)
def test_every_dtype_of_n_gives_the_same_counts(dtype, x64):
    expected = multinomial_counts(key(), 100, P)
    for n in (dtype(100), np.array(100, dtype), jnp.array(100, dtype)):
        assert_array_equal(multinomial_counts(key(), n, P), expected)


@pytest.mark.parametrize("n", [1e9 + 1, np.float64(2**24 + 1), np.array([2**31 - 1]), True])
def test_an_n_on_the_host_is_not_rounded(n):
    assert int(np.sum(multinomial_counts(key(), n, P))) == int(np.sum(n))


@pytest.mark.parametrize(
    "n",
    [
        *(np.float32([x, 7]) for x in (-1, 2.5, np.nan, np.inf, 2**31, 1e-40)),
        np.int32([-1, 7]),
        np.uint32([2**31, 7]),
    ],
    ids=str,
)
def test_a_bad_n_in_an_array_spoils_its_row(n):
    assert_array_equal(unchecked(key(), n, P).sum(axis=1), [-3, 7])
    with pytest.raises(ValueError, match="multinomial_counts: row 0 has an n that is negative"):
        multinomial_counts(key(), jnp.asarray(n), P)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [(np.nan, "a NaN weight"), (-1, "a negative weight"), (np.inf, "an infinite"), (0, "no mass")],
)
def test_check_names_the_row_and_the_cause(bad, cause):
    p = np.float32([[1, 2, 3], [0, bad, 0]])
    with pytest.raises(ValueError, match=f"multinomial_counts: row 1 has {cause}"):
        multinomial_counts(key(), 100, p)
    assert_array_equal(unchecked(key(), 100, p)[1], [-1] * 3)


def test_no_classes_allow_no_draws():
    assert multinomial_counts(key(), 0, np.ones((2, 0))).shape == (2, 0)
    with pytest.raises(ValueError, match="no mass"):
        multinomial_counts(key(), 1, np.ones(0))


def test_integer_weights_are_not_wrapped():
    assert_array_equal(multinomial_counts(key(), 9, np.array([2**32, 0])), [9, 0])


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        *[({"n": n}, ValueError, "whole and not") for n in (-1, 2.5, np.nan, np.inf, -(10**30))],
        ({"n": np.array([3, 1 + 1e-12])}, ValueError, "whole and not negative, got 1.0"),
        ({"n": np.array([2**32 + 5])}, ValueError, "n = 4294967301.* Set jax_enable_x64"),
        ({"n": 10**30}, ValueError, r"at most 2\*\*53"),
        ({"n": 200, "dtype": np.int8}, ValueError, "up to 127. Pass a wider dtype"),
        ({"n": 1j}, TypeError, "whole floats for n"),
        ({"n": [1, 2]}, TypeError, "for n, got list"),
        ({"p": 0.5}, ValueError, "p with an axis of classes"),
        ({"dtype": np.uint32}, TypeError, "signed integer or float"),
        ({"dtype": bool}, TypeError, "real floating-point"),
        ({"dtype": np.int64}, ValueError, "only with jax_enable_x64"),
        ({"n": np.ones(2), "p": np.ones((3, 3))}, ValueError, r"n \(2,\) and the rows of p \(3,\)"),
        ({"p": np.ones((2, 3)), "shape": (2, 3)}, ValueError, "Leave the axis of classes out"),
        ({"p": np.ones((2, 3)), "shape": ()}, ValueError, r"to shape \(\)"),
        ({"check": "yes"}, TypeError, "check"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=f"multinomial_counts .*{message}"):
        multinomial_counts(**{"key": key(), "n": 5, "p": P} | changes)
