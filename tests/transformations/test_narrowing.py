"""Values that 32 bits would wrap, round together or flush."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import assert_share, key, keys, raises

pytestmark = pytest.mark.usefixtures("device")

both_signs = pytest.mark.parametrize("dtype", [np.int64, np.uint64])
DRAWS = 4000


@both_signs
@pytest.mark.parametrize(
    "draw",
    [
        lambda w: jaxfix.multinomial(key(), w, DRAWS, True),
        lambda w: jaxfix.multinomial(keys(DRAWS), w, 2)[:, 0],
        lambda w: jaxfix.resample(key(), w, DRAWS, method="multinomial"),
        lambda w: jaxfix.choice(key(), 2, (DRAWS,), p=w),
    ],
)
def test_weights_are_converted_to_floats(draw, dtype):
    weights = np.array([5 * 10**9, 10**9], dtype)
    assert_share(draw(weights) == 1, 1 / 6)
    assert_array_equal(jax.jit(lambda: draw(weights))(), draw(weights))


@pytest.mark.parametrize(
    ("dtype", "least", "top"), [(np.int64, -(2**63), 2**62 + 1), (np.uint64, 0, 2**64 - 1)]
)
@pytest.mark.parametrize(
    "draw",
    [
        lambda x: jaxfix.sample_logits(keys((50, 1)), x, return_logprob=True),
        lambda x: jaxfix.categorical(key(), x.T, 0, (50, 2)),
        lambda x: jaxfix.resample(key(), x, 50, log=True),
    ],
)
def test_logits_keep_their_differences(draw, dtype, least, top):
    logits = np.array([[top - 1, least, top], [2**32, 2**32 - 2, 0]], dtype)
    assert_array_equal(draw(logits), draw(np.float32([[-1, -np.inf, 0], [0, -2, -np.inf]])))


@both_signs
def test_top_k_is_clipped(dtype):
    def draw(top_k):
        return jaxfix.sample_logits(keys(50), np.float32([0, 0.1, 0.2]), top_k=top_k)

    assert_array_equal(draw(dtype(2**32 + 1)), draw(None))
    assert_array_equal(draw(np.full(50, 2**32 + 1, dtype)), draw(None))


@pytest.mark.parametrize("x", [np.array([10**10]), np.uint64(10**10), 10**10], ids=repr)
def test_the_argument_of_a_special_function_is_converted(x):
    for order, result in enumerate([jaxfix.digamma(x), jaxfix.trigamma(x)]):
        assert result.dtype == np.float32
        np.testing.assert_allclose(result, float(mpmath.psi(order, 10**10)), rtol=2e-7)
        assert_array_equal(jaxfix.polygamma(jnp.int32(order), x), result)


@pytest.mark.parametrize("name", ["remainder", "fmod", "floor_divide", "divmod"])
@pytest.mark.parametrize("wide", [np.array([10**10]), np.int64(-(2**31) - 1), np.uint64(2**32)])
def test_an_operand_of_a_division_is_refused(name, wide):
    function = getattr(jaxfix, name)
    for other in (7, 8.0, np.int32(8)):
        with pytest.raises(OverflowError, match=f"{name} got .* x1 .* jax_enable_x64"):
            function(wide, other)
    with pytest.raises(OverflowError, match=f"{name} got .* x2 .* jax_enable_x64"):
        function(8, wide)
    with jax.enable_x64(True):
        assert_array_equal(function(wide, 7), getattr(np, name)(wide, 7))


def test_a_remainder_by_a_python_power_of_two_needs_only_the_low_bits():
    wide = np.array([10**10 + 3, -(10**15) - 1])
    for divisor in (1, 1024, 2**30, -8):
        assert_array_equal(jaxfix.remainder(wide, divisor), wide % divisor)
    with pytest.raises(OverflowError, match="jax_enable_x64"):
        jaxfix.fmod(wide, 1024)


@pytest.mark.parametrize("function", [jaxfix.choice, jaxfix.permutation])
def test_an_array_to_gather_from_is_refused(function):
    with pytest.raises(OverflowError, match=f"{function.__name__} got int64 .* jax_enable_x64"):
        function(key(), np.array([1, 10**10]))
    assert_array_equal(function(key(), np.array([-(2**31)])), -(2**31))


@pytest.mark.parametrize("top", [1e9, -1e9, 3e38 * 10])
@pytest.mark.parametrize(
    "draw",
    [
        lambda x: jaxfix.categorical(key(), x, shape=(DRAWS,)),
        lambda x: jaxfix.categorical(key(), x[:, None], axis=0, shape=(DRAWS, 1)),
        lambda x: jaxfix.sample_logits(keys(DRAWS), x),
        lambda x: jaxfix.resample(key(), x, DRAWS, log=True),
        lambda x: jaxfix.WeightTable(x, log=True).sample(key(), DRAWS),
    ],
)
def test_float64_logits_are_shifted_before_they_are_narrowed(draw, top):
    logits = np.array([top - 3, top])
    assert_share(draw(logits) == 1, 1 / (1 + np.exp(logits[0] - logits[1])))


@pytest.mark.parametrize("scale", [1e-60, 1e-44, 1e60, 1e-320])
@pytest.mark.parametrize(
    "draw",
    [
        lambda w: jaxfix.multinomial(key(), w, DRAWS, True),
        lambda w: jaxfix.multinomial(keys(DRAWS), w, 2)[:, 0],
        lambda w: jaxfix.multinomial_counts(keys(DRAWS), 1, w)[:, 1],
        lambda w: jaxfix.WeightTable(w).sample(key(), DRAWS),
    ],
)
def test_float64_weights_are_scaled_before_they_are_narrowed(draw, scale):
    assert_share(draw(np.array([1.0, 3.0]) * scale) == 1, 0.75)


def test_only_the_rows_that_narrowing_would_spoil_are_moved():
    logits = np.random.default_rng(0).normal(size=(2, 3000)) * 3 + [[20], [1e9]]
    own, narrowed = (jaxfix.top_logprobs(x, 50)[0] for x in (logits, np.float32(logits)))
    assert_array_equal(own[0], narrowed[0])
    exact = np.sort(logits[1] - 1e9)[::-1]
    np.testing.assert_allclose(own[1], exact[:50] - np.log(np.exp(exact).sum()), atol=1e-5)
    assert_array_equal(jaxfix.multinomial(key(), np.array([1e-60, 1.0]), 2), [1, 0])


@pytest.mark.parametrize("as_array", [np.int64, np.int32, jnp.int32])
def test_a_table_of_large_integer_logits(as_array):
    logits = as_array(np.array([10**9, 10**9 + 3]))
    table = jaxfix.WeightTable(logits, log=True)
    assert_share(jax.jit(lambda t: t.sample(key(), DRAWS))(table) == 1, 1 / (1 + np.exp(-3)))
    with pytest.raises(ValueError, match="shifted or scaled"):
        jax.tree.map(jnp.copy, table).set(np.array([0]), 10**9)
    with raises("Subtract each row's largest"):
        jax.block_until_ready(jax.jit(lambda x: jaxfix.WeightTable(x, log=True))(logits))


@pytest.mark.parametrize(
    ("dtype", "top"), [(np.int32, 2**25), (np.uint32, 2**32 - 1), (np.int64, 2**62)]
)
def test_integer_logits_keep_their_order_whatever_their_span(dtype, top):
    logits = np.array([top, 0, 1, 5, 1, 2], dtype)
    logprobs, tokens = jaxfix.top_logprobs(logits, 6)
    assert_array_equal(tokens, [0, 3, 5, 2, 4, 1])
    np.testing.assert_allclose(logprobs[1:], -float(top), rtol=1e-6)
    assert_array_equal(np.isfinite(jaxfix.filter_logits(logits, top_k=3)), [1, 0, 0, 1, 0, 1])
