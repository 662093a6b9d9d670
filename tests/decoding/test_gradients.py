"""Derivatives against those of plain JAX in float64, on the same kept set."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxfix
from tests.decoding.cases import rows
from tests.helpers import FLOATS

pytestmark = pytest.mark.usefixtures("device")

F16, BF16, F32, F64 = FLOATS
FILTERS = {"top_k": 9, "top_p": 0.9, "ties": "first"}
RNG = np.random.default_rng(0)
LOGITS = rows(50, F32)[:8]
HEAT = np.float32(RNG.uniform(0.5, 2, len(LOGITS)))


def plain(x, temperature, tokens, kept):
    depths = jnp.where(kept, x, 0) / temperature[:, None]
    logprobs = depths - jax.nn.logsumexp(depths, axis=-1, keepdims=True, where=kept)
    return jnp.take_along_axis(jnp.where(kept, logprobs, -jnp.inf), tokens, axis=-1)


def loss_of(score):
    """Curved, so that every term of the second derivative counts."""

    def loss(*args):
        logprobs = score(*args)
        return jnp.sin(jnp.where(logprobs > -1e4, logprobs, 0) / 4 + 1).sum()

    return loss


def to_second_order(score, x, temperature):
    """The gradient; its derivative forward and in reverse; a forward derivative of the loss."""
    loss, rng = loss_of(score), np.random.default_rng(1)
    gradient, at = jax.grad(loss, (0, 1)), (x, temperature)
    way = tuple(np.float32(rng.standard_normal(a.shape)).astype(a.dtype) for a in at)

    def derivatives(*at):
        second = jax.jvp(gradient, at, way), jax.vjp(gradient, *at)[1](way)
        return second, jax.jvp(loss, at, way)[1]

    return jax.tree.leaves(jax.jit(derivatives)(*at))


def assert_same_derivatives(score, tokens, kept):
    with jax.enable_x64(True):
        wide = np.float64(LOGITS), np.float64(HEAT)
        expected = to_second_order(lambda x, t: plain(x, t, tokens, kept), *wide)
    for own, other in zip(to_second_order(score, LOGITS, HEAT), expected, strict=True):
        assert_allclose(own, other, rtol=1e-4, atol=1e-5 * abs(np.asarray(other)).max())


@pytest.mark.parametrize(("count", "filters"), [(1, {}), (3, FILTERS), (40, FILTERS)], ids=str)
def test_token_logprobs(count, filters):
    """The tokens repeat, and some are cut."""
    ranks = np.random.default_rng(count).integers(12, size=(len(LOGITS), count))
    tokens = np.take_along_axis(np.argsort(-LOGITS, kind="stable"), ranks, 1)
    kept = np.asarray(jaxfix.filter_logits(LOGITS, temperature=HEAT, **filters)) > -np.inf
    assert_same_derivatives(
        lambda x, t: jaxfix.token_logprobs(x, tokens, temperature=t, **filters), tokens, kept
    )


def test_top_logprobs():
    assert_same_derivatives(
        lambda x, t: jaxfix.top_logprobs(x, 3, temperature=t)[0],
        np.argsort(-LOGITS, kind="stable")[:, :3],
        -np.inf < LOGITS,
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_gradient_is_rounded_once_to_the_dtype_of_the_logits(dtype, x64):
    """Rounding 1 and a probability of 0.999 apart would leave nothing of their difference."""
    x, tokens = np.array([[9, 2, 1, -np.inf], [0, 1, 2, 3]], dtype), np.int32([[0, 3], [0, 0]])
    gradient = jax.grad(lambda x: jaxfix.token_logprobs(x[None], tokens).sum())(x)
    counts = np.float64([[2, 0, 0, 0], [1, 0, 0, 1]])
    assert gradient.dtype == dtype
    expected = counts - 2 * np.asarray(jax.nn.softmax(np.float64(x)))
    assert_allclose(np.float64(gradient), expected, rtol=float(jnp.finfo(dtype).eps), atol=1e-6)


def test_what_is_not_finite_passes_zero_even_of_nan():
    lowest = np.finfo(F32).min
    x = np.float32([[1, 2, 0, lowest]] * 5 + [[1, np.nan, 0, 0], [1, np.inf, 0, 0], [-np.inf] * 4])
    heat = np.float32([1, 1, 0, -1, np.nan, 1, 1, 1])
    tokens = np.int32([2, -100, 1, 0, 0, 0, 0, 0])

    def score(x, t):
        return jaxfix.token_logprobs(x, tokens, temperature=t, top_k=2)

    @jax.jit
    def derivatives(*at):
        def first(*at):
            return jax.vjp(score, *at)[1](np.full(8, np.nan, F32))

        nans = tuple(jnp.full_like(a, np.nan) for a in at)
        return jax.jvp(first, at, at), jax.jvp(score, at, nans)[1]

    for derivative in jax.tree.leaves(derivatives(x, heat)):
        assert_array_equal(derivative, 0)


def test_extreme_logits_give_finite_derivatives():
    x = np.float32([[2, 1, np.finfo(F32).min, -np.inf], [3e38, 3e38, -3e38, 0]] * 4)
    heat, tokens = np.float32([1e-3, 0.5, 1e30, np.inf]).repeat(2), np.ones(8, np.int32)
    derivatives = to_second_order(
        lambda x, t: jaxfix.token_logprobs(x, tokens, temperature=t), x, heat
    )
    assert all(np.isfinite(derivative).all() for derivative in derivatives)


def test_filter_logits_is_the_identity_on_kept_classes():
    x = np.float32([[1, 5, 3, 3], [0, np.nan, 0, 0]])
    _, pull_back = jax.vjp(lambda x: jaxfix.filter_logits(x, top_k=2, ties="first", check=False), x)
    (gradient,) = pull_back(np.float32([[np.nan, 2, 3, 4], [1, 1, 1, 1]]))
    assert_array_equal(gradient, [[0, 2, 3, 0], [0, 0, 0, 0]])


@pytest.mark.parametrize("wrap", [jax.jit, lambda function: function], ids=["jit", "eager"])
def test_gradients_pass_through_check(wrap):
    def total(x, check):
        top, tokens = jaxfix.top_logprobs(x, 1, check=check)
        filtered = jaxfix.filter_logits(x, top_k=3, check=check)
        return (top + jaxfix.token_logprobs(filtered, tokens, check=check)).sum()

    checked = wrap(jax.grad(lambda x: total(x, True)))
    assert_array_equal(checked(LOGITS), wrap(jax.grad(lambda x: total(x, False)))(LOGITS))
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="row 0 has a NaN"):
        jax.block_until_ready(checked(LOGITS * np.nan))


def test_a_bad_row_raises_under_grad_alone():
    with pytest.raises(ValueError, match="token_logprobs: the row has a NaN"):
        jax.grad(lambda x: jaxfix.token_logprobs(x, 0))(np.float32([0, np.nan]))


@pytest.mark.parametrize(
    "score",
    [
        lambda x, t: jaxfix.token_logprobs(x, np.zeros(64, np.int32), temperature=t, **FILTERS),
        lambda x, t: jaxfix.top_logprobs(x, 5, temperature=t)[0],
    ],
    ids=["token_logprobs", "top_logprobs"],
)
def test_the_gradient_saves_the_logits_and_a_few_numbers_a_row(score):
    x = jax.ShapeDtypeStruct((64, 50257), BF16)
    saved = jax.tree.leaves(jax.eval_shape(lambda x, t: jax.vjp(score, x, t)[1], x, 1.0))
    assert [(a.shape, a.dtype) for a in saved if a.size > 64 * 5] == [(x.shape, x.dtype)]
    compiled = jax.jit(jax.grad(lambda x: score(x, 1.0).sum())).lower(x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 0.05 * 2 * x.size
    assert not re.search(r" (scatter|sort)\(", compiled.as_text())
