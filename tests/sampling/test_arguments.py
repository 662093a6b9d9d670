"""Shapes and dtypes of the random ops, and the faults that are found while tracing."""

import inspect
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from jaxfix import categorical, choice, multinomial, permutation, randperm, resample, sample_logits
from tests.helpers import key, keys

W = np.ones((2, 3), np.float32)
V, T = ValueError, TypeError
C, B = jax.errors.ConcretizationTypeError, jax.errors.TracerBoolConversionError


def traced():
    return jnp.ones((), int)


# fmt: off
REFUSED = [
    (lambda k: multinomial(0, W, 1), T, "needs a jax.random key, got 0"),
    (lambda k: multinomial(W, W, 1), T, "needs a jax.random key, got an array of float32"),
    (lambda k: multinomial(np.zeros(3, np.uint32), W, 1), T, r"key, got uint32 of shape \(3,\)"),
    (lambda k: multinomial(keys(2), W, 2**62, True), T, r"2\*\*63 bytes.* smaller num_samples"),
    (lambda k: multinomial(k, W[0], 2**62, True), V, r"over 2\*\*63 bytes"),
    (lambda k: jax.vmap(lambda k: multinomial(k, W[0], 2**60, True))(keys(16)), V, "63 bytes"),
    (lambda k: multinomial(k, W, 1, traced()), B, "static replacement.* static_argnums"),
    (lambda k: multinomial(k, W, 1, W), V, "True or False for replacement"),
    (lambda k: multinomial(k, W, 1, check=traced()), T, "check .* static_argnames"),
    (lambda k: multinomial(k, W, 1, dtype="whole"), T, "jnp.int32 for dtype"),
    (lambda k: multinomial(k, np.array(["a"]), 1), T, "numbers for weights"),
    (lambda k: multinomial(k, np.ma.ones(3), 1), V, "weights that JAX can hold"),
    (lambda k: multinomial(keys(3), W, 1), V, r"keys of shape \(3,\) against rows of shape \(2,\)"),
    (lambda k: multinomial(k, [1.0, 2.0], 1), T, "weights, got list"),
    (lambda k: multinomial(k, 1.0, 1), V, "weights with an axis"),
    (lambda k: multinomial(k, W * 1j, 1), T, "real weights, got dtype complex"),
    (lambda k: multinomial(k, keys(3), 1), T, "real weights"),
    (lambda k: multinomial(k, W[:, :0], 1, True), V, "at least 1 class"),
    (lambda k: multinomial(k, jnp.zeros(2**31, bool), 1), V, "to 2147483647, got 2147483648"),
    (lambda k: multinomial(k, W, -1), V, "num_samples from 0 .* got -1"),
    (lambda k: multinomial(k, W, 1.0), T, "integer for num_samples, got 1.0"),
    (lambda k: multinomial(k, W, traced()), C, "static num_samples"),
    (lambda k: multinomial(k, W, 4), V, r"4 distinct draws \(num_samples\) from 3"),
    (lambda k: multinomial(k, W, 4, check=False), V, "4 distinct"),
    (lambda k: multinomial(k, W, 1, dtype=np.uint8), T, "signed integer dtype, got uint8"),
    (lambda k: multinomial(k, W, 1, dtype=float), T, "signed integer dtype"),
    (lambda k: multinomial(k, W, 1, dtype=np.int64), V, "int64 only with jax_enable_x64"),
    (lambda k: multinomial(k, np.ones(129), 1, dtype=np.int8), V, "classes = 129.* int8 .* 128"),
    (lambda k: multinomial(k, W, 1, check="no"), T, "check to be None, True or False, got 'no'"),
    (lambda k: sample_logits(k, W[:, :0]), V, "at least 1 class"),
    (lambda k: sample_logits(k, W, temperature=-1.0), V, "temperature from 0 .* got -1.0"),
    (lambda k: sample_logits(k, W, temperature=np.nan), V, "temperature .* got nan"),
    (lambda k: sample_logits(k, W, temperature=1j), T, "real temperature"),
    (lambda k: sample_logits(k, W, top_p=np.float64(1.5)), V, "top_p from 0 to 1, got 1.5"),
    (lambda k: sample_logits(k, W, min_p=np.float32("nan")), V, "min_p from 0 to 1, got nan"),
    (lambda k: sample_logits(k, W, temperature=np.int8(-1)), V, "temperature from 0 .* got -1"),
    (lambda k: sample_logits(k, W, temperature=10**400), OverflowError, "temperature that a float"),
    (lambda k: sample_logits(k, W, return_logprob=traced()), B, "static return_logprob"),
    (lambda k: sample_logits(k, W, top_k=2.0), T, "integer top_k, got 2.0"),
    (lambda k: sample_logits(k, W, top_p=1.5), V, "top_p from 0 to 1, got 1.5"),
    (lambda k: sample_logits(k, W, min_p=-0.5), V, "min_p from 0 to 1, got -0.5"),
    (lambda k: sample_logits(k, W, top_p=[1.0, 1.0]), T, "top_p, got list"),
    (lambda k: sample_logits(k, W, top_p=np.ones(3)), V, r"top_p \(3,\).* rows \(2,\)"),
    (lambda k: resample(k, W, method="best"), V, "method to be one of .* got 'best'"),
    (lambda k: resample(k, W, method=[]), T, "method to be one of"),
    (lambda k: resample(k, W, log=traced()), B, "static log"),
    (lambda k: resample(k, W, -1), V, "num_samples from 0"),
    (lambda k: resample(k, W, 2**31), V, "to 2147483647, got 2147483648"),
    (lambda k: resample(k, W[:, :0], 1), V, "at least 1 class"),
    (lambda k: randperm(k, -1), V, "n from 0 to 2147483648, got -1"),
    (lambda k: randperm(k, 2**31 + 1), V, "to 2147483648, got 2147483649"),
    (lambda k: randperm(k, 2**63, k=1), V, f"n from 0 to {2**63 - 1}, got {2**63}"),
    (lambda k: randperm(k, 2**31 + 1, k=1), V, "int32 .* jax_enable_x64"),
    (lambda k: randperm(k, 2**40, k=2**31 + 1), V, "k from 0 to 2147483648"),
    (lambda k: randperm(k, 3, k=4), V, "k from 0 to 3, got 4"),
    (lambda k: randperm(k, 3, k=-1), V, "k from 0 to 3, got -1"),
    (lambda k: randperm(k, 3.0), T, "integer for n"),
    (lambda k: randperm(k, traced()), C, "static n"),
    (lambda k: randperm(k, 2**24 + 2, dtype=np.float32), V, "float32 .* n = 16777217"),
    (lambda k: randperm(k, 3, dtype=np.float64), V, "jax_enable_x64"),
    (lambda k: randperm(k, 2, dtype=bool), T, "dtype, got bool"),
    (lambda k: randperm(k, 3, dtype=np.complex64), T, "dtype, got complex64"),
    (lambda k: categorical(keys(2), W), V, "single key"),
    (lambda k: categorical(k, W, axis=2), V, "axis from -2 to 1, got 2"),
    (lambda k: categorical(k, W, axis=1.0), T, "integer for axis, got 1.0"),
    (lambda k: categorical(k, W, shape=(3,)), V, r"\(2,\) broadcast to, got \(3,\)"),
    (lambda k: categorical(k, W, shape=()), V, "broadcast to"),
    (lambda k: categorical(k, W, shape=(-1, 2)), V, "shape from 0 .* got -1"),
    (lambda k: categorical(k, W, shape=(4, 2), replace=False), V, "4 distinct draws .* from 3"),
    (lambda k: categorical(k, W, axis=traced()), C, "static axis"),
    (lambda k: categorical(k, W, shape=(traced(), 2)), C, "static shape"),
    (lambda k: categorical(k, W, replace=traced()), B, "static replace"),
    (lambda k: categorical(k, W, out_sharding=jax.P("a")), V, "out_sharding .* explicit mesh"),
    (lambda k: choice(k, 1j), T, "array or an integer for a"),
    (lambda k: choice(k, 3, (2**62,)), V, r"2\*\*63 bytes.* shape"),
    (lambda k: permutation(k, W, independent=traced()), B, "static independent"),
    (lambda k: choice(keys(2), 3), V, "single key"),
    (lambda k: choice(k, [1, 2]), T, "a, got list"),
    (lambda k: choice(k, 0), V, "at least 1"),
    (lambda k: choice(k, -1), V, "a from 0 .* got -1"),
    (lambda k: choice(k, -1, (0,)), V, "a from 0 .* got -1"),
    (lambda k: choice(k, traced()), C, "static a"),
    (lambda k: choice(k, 2**31 + 1), V, "jax_enable_x64"),
    (lambda k: choice(k, 3, 2), T, "sequence for shape, got 2"),
    (lambda k: choice(k, 3, (2, 2), False), V, "4 distinct draws .* from 3"),
    (lambda k: choice(k, 4, p=W[0]), V, r"p of shape \(4,\), got \(3,\)"),
    (lambda k: choice(k, W, axis=-3), V, "axis from -2 to 1, got -3"),
    (lambda k: permutation(keys(2), 3), V, "single key"),
    (lambda k: permutation(k, -1), V, "x from 0 .* got -1"),
    (lambda k: permutation(k, 3.0), T, "integer for x"),
    (lambda k: permutation(k, traced()), C, "static x"),
    (lambda k: permutation(k, 3, axis=1), V, "axis from -1 to 0, got 1"),
]
# fmt: on


@pytest.mark.parametrize(("call", "error", "message"), REFUSED, ids=[row[2] for row in REFUSED])
def test_refused_while_tracing(call, error, message):
    with pytest.raises(error, match=message) as caught:
        jax.eval_shape(call, key())
    (function,) = set(re.findall(r"(\w+)\(", inspect.getsource(call))) & set(jaxfix.__all__)
    assert function in str(caught.value)


@pytest.mark.parametrize("name", ["temperature", "top_k", "top_p", "min_p"])
@pytest.mark.parametrize(("rows", "shape"), [((4,), (4, 1)), ((4, 1), (4,))])
def test_a_setting_that_crosses_the_rows_is_refused(name, rows, shape):
    logits, values = np.zeros((*rows, 9), np.float32), np.ones(shape, np.int32)
    cure = re.escape(f"{name}.reshape({rows})")
    with pytest.raises(ValueError, match=cure):
        sample_logits(key(), logits, **{name: values})
    # Both cures are silent, as is a setting that only adds an axis of size 1.
    assert sample_logits(key(), logits, **{name: np.ones((4, 4), np.int32)}).shape == (4, 4)
    assert sample_logits(key(), logits, **{name: values.reshape(rows)}).shape == rows
    assert sample_logits(key(), logits, **{name: values.reshape(1, *rows)}).size == 4


@pytest.mark.parametrize(
    ("rows", "shape", "is_ambiguous"),
    [
        ((4, 4), (4,), True),
        ((4, 4, 4), (4, 1), True),
        ((4, 3, 4), (4,), True),
        ((3, 4), (4,), False),
        ((4, 4), (1,), False),
        ((4, 4), (4, 1), False),
        ((4, 4), (1, 4), False),
    ],
)
def test_a_setting_that_fits_either_end_of_the_rows_is_refused(rows, shape, is_ambiguous):
    def call():
        return sample_logits(key(), np.zeros((*rows, 9), np.float32), temperature=np.ones(shape))

    if is_ambiguous:
        with pytest.raises(ValueError, match="first axes as well as their last"):
            jax.eval_shape(call)
    else:
        assert jax.eval_shape(call).shape == rows


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(
    ("call", "shape"),
    [
        (lambda: multinomial(key(), W, 0), (2, 0)),
        (lambda: multinomial(key(), W[:, :0], 0), (2, 0)),
        (lambda: multinomial(key(), W[:0], 2), (0, 2)),
        (lambda: multinomial(keys((4, 1)), W, np.int64(5), True, dtype=int), (4, 2, 5)),
        (lambda: multinomial(jax.random.split(jax.random.PRNGKey(0), 4), W[0], 1), (4, 1)),
        (lambda: sample_logits(key(), W[0]), ()),
        (lambda: sample_logits(key(), W, top_k=2**70, temperature=np.ones((4, 1))), (4, 2)),
        (lambda: resample(key(), W), (2, 3)),
        (lambda: resample(key(), W, 0), (2, 0)),
        (lambda: resample(key(), W[:, :0]), (2, 0)),
        (lambda: randperm(keys((2, 3)), 0), (2, 3, 0)),
        (lambda: randperm(keys(2), 5, k=0), (2, 0)),
        (lambda: randperm(keys(0), jnp.array(5)), (0, 5)),
    ],
)
def test_shape_and_default_dtype(call, shape, wide, device):
    with jax.enable_x64(wide):
        result = call()
    assert (result.shape, result.dtype) == (shape, np.int64 if wide else np.int32)


@pytest.mark.parametrize("replacement", [False, True])
def test_dtype_never_changes_the_draws(replacement, device, x64):
    weights = np.float32(np.arange(128) > 100)
    expected = multinomial(key(), weights, 30, replacement, check=False)
    for dtype in (np.int8, np.int16, np.int32):
        drawn = multinomial(key(), weights, 30, replacement, dtype=dtype, check=False)
        assert drawn.dtype == dtype
        assert_array_equal(drawn, expected)


def test_the_limits_themselves_are_accepted(x64):
    shapes = jax.eval_shape(
        lambda: [
            multinomial(key(), jnp.ones(2**31 - 1, np.float16), 1, dtype=np.int32),
            randperm(key(), 2**31, dtype=np.int32),
            randperm(key(), 2**63 - 1, k=2**31),
            jaxfix.permutation(key(), 2**31),
        ]
    )
    assert [x.size for x in shapes] == [1, 2**31, 2**31, 2**31]
