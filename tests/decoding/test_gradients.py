"""Derivatives against those of plain JAX in float64, on the same kept set."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxfix
from tests.decoding.cases import rows
from tests.helpers import FLOATS, key, softmax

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


def test_padding_a_cut_token_and_a_greedy_row_pass_zero_even_of_nan():
    lowest = np.finfo(F32).min
    x = np.float32([[1, 2, 0, lowest]] * 5 + [[1, np.nan, 0, 0], [1, np.inf, 0, 0], [-np.inf] * 4])
    heat = np.float32([1, 1, 0, -1, np.nan, 1, 1, 1])
    tokens = np.int32([2, -100, 1, -1, -1, -1, -1, -1])

    def score(x, t):
        return jaxfix.token_logprobs(x, tokens, temperature=t, top_k=2, check=True)

    @jax.jit
    def derivatives(*at):
        def first(*at):
            return jax.vjp(score, *at)[1](np.full(8, np.nan, F32))

        nans = tuple(jnp.full_like(a, np.nan) for a in at)
        return jax.jvp(first, at, at), jax.jvp(score, at, nans)[1]

    for derivative in jax.tree.leaves(derivatives(x, heat)):
        assert_array_equal(derivative, 0)


@pytest.mark.parametrize(
    ("score", "faulty"),
    [
        (lambda x, t: jaxfix.token_logprobs(x, np.int32([0, 0, 0, 0, 0, 3]), temperature=t), 6),
        (lambda x, t: jaxfix.top_logprobs(x, 1, temperature=t, check=False)[0][:, 0], 5),
    ],
    ids=["token_logprobs", "top_logprobs"],
)
def test_a_fault_has_a_nan_gradient_unless_the_incoming_one_is_zero(score, faulty):
    x = np.float32([[0, 1, 2], [0, np.nan, 2], [0, np.inf, 2], [-np.inf] * 3] + [[0, 1, 2]] * 2)
    heat, is_faulty = np.float32([1, 1, 1, 1, -1, 1]), np.isin(range(6), range(1, faulty))

    @jax.jit
    def derivatives(size):
        backward = jax.vjp(score, x, heat)[1](jnp.full(6, size))
        way = size * jnp.broadcast_to(jnp.array([1.0, -1, 0]), x.shape), jnp.zeros(6)
        return *backward, jax.jvp(score, (x, heat), way)[1]

    for derivative in map(np.asarray, derivatives(1e-20)):
        assert_array_equal(np.isnan(derivative.T), np.broadcast_to(is_faulty, derivative.T.shape))
    for derivative in derivatives(0.0):
        assert_array_equal(derivative, 0)


@pytest.mark.parametrize("classes", [3, 40000])
@pytest.mark.parametrize("filters", [{}, {"top_k": 2}], ids=str)
def test_a_nearly_certain_token_keeps_its_own_gradient(classes, filters):
    gaps = np.float32([1, 9, 12, 15, 17, 20, 24, 30, 45, 55])
    x = np.random.default_rng(2).standard_normal((len(gaps), classes), F32)
    x[:, 1] = x.max(axis=1) + gaps

    def scores(x):
        own = jaxfix.token_logprobs(x, np.ones(len(x), np.int32), temperature=0.75, **filters)
        return own.sum(), jaxfix.top_logprobs(x, 1, temperature=0.75)[0].sum()

    weights = np.exp((np.float64(np.sort(x))[:, :-1] - x[:, 1:2]) / 0.75)
    all_others = weights.sum(axis=1)
    rests = weights[:, -1] if filters else all_others, all_others
    for gradient, rest in zip(jax.jit(jax.jacrev(scores))(x), rests, strict=True):
        assert_allclose(gradient[:, 1], rest / (1 + rest) / 0.75, rtol=2**-16)


@pytest.mark.parametrize(
    ("own", "other"),
    [
        (lambda row: jaxfix.token_logprobs(row, 0), lambda row: jax.nn.log_softmax(row)[0]),
        (lambda row: jaxfix.top_logprobs(row, 1)[0], lambda row: jax.nn.log_softmax(row)[2]),
        (lambda row: jaxfix.filter_logits(row, top_k=2)[1], lambda row: row[1]),
    ],
    ids=["token_logprobs", "top_logprobs", "filter_logits"],
)
def test_higher_derivatives_through_scan(own, other):
    """Before JAX 0.12, `scan` drops a `custom_jvp` from the values that it saves."""

    def derivatives(score, x):
        def loss(x):
            return jnp.exp(jax.lax.map(score, x)).sum()

        def along(f):
            return lambda x: jax.jvp(f, (x,), (jnp.eye(1, 3),))[1]

        of_value = jax.grad(lambda x: jax.value_and_grad(loss)(x)[0])
        return of_value(x), along(jax.grad(loss))(x), along(along(jax.grad(loss)))(x)

    x, derivatives = np.float32([[0, 1, 2]]), jax.jit(derivatives, static_argnums=0)
    assert_allclose(derivatives(own, x), derivatives(other, x), rtol=1e-5, atol=1e-7)


def test_both_modes_agree_at_a_tiny_temperature():
    x, tokens = np.float32([[0, 1, 2], [0, -1e-20, -3e-20]]), np.int32([2, 1])

    def score(t):
        return jaxfix.token_logprobs(x, tokens, temperature=t)

    depths = np.float64([0, -1, -3])
    expected = [0, (1 + softmax(depths) @ depths) * 1e20]
    for mode in (jax.jacfwd, jax.jacrev):
        assert_allclose(jax.jit(mode(score))(1e-20), expected, rtol=1e-5)


def drawn_logprob(x, t=1.0):
    return jaxfix.sample_logits(key(), x, temperature=t, return_logprob=True)[1]


@pytest.mark.parametrize(
    "gradient",
    [
        jax.grad(drawn_logprob),
        jax.jit(jax.grad(lambda x: jax.lax.map(drawn_logprob, x[None]).sum())),
        jax.grad(lambda x: jax.vmap(drawn_logprob, (None, 0))(LOGITS[0], x).sum()),
    ],
    ids=["eager", "scan", "the temperature"],
)
def test_a_gradient_that_reaches_a_drawn_logprob_names_both_cures(gradient):
    with pytest.raises(TypeError, match=r"token_logprobs.*stop_gradient"):
        gradient(np.float32([1, 2]))


@pytest.mark.parametrize("wrap", [jax.jit, lambda function: function], ids=["jit", "eager"])
def test_a_drawn_logprob_may_be_carried_or_stopped(wrap):
    def loss(x):
        def step(carry, row):
            return (carry[0] + row.sum(), carry[1] + drawn_logprob(row)), None

        total, carried = jax.lax.scan(step, (0.0, 0.0), x)[0]
        return total + jax.lax.stop_gradient(drawn_logprob(x)).sum(), carried

    x = LOGITS[:2, :3]
    assert_array_equal(wrap(jax.grad(loss, has_aux=True))(x)[0], 1)
    total, carried = wrap(lambda x: jax.jvp(loss, (x,), (jnp.ones_like(x),))[1])(x)
    assert total == 6
    assert np.isnan(carried)


def test_padding_does_not_trip_debug_nans():
    def loss(x, labels):
        return jnp.where(labels >= 0, jaxfix.token_logprobs(x, labels), 0).sum()

    with jax.debug_nans(True):
        value, gradient = jax.value_and_grad(loss)(jnp.zeros((2, 2)), jnp.array([0, -100]))
    assert_allclose(value, np.log(0.5))
    assert_allclose(gradient, [[0.5, -0.5], [0, 0]])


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
    (gradient,) = pull_back(np.float32([[np.nan, 2, 3, 4], [1, 1, 0, 0]]))
    assert_array_equal(gradient, [[0, 2, 3, 0], [np.nan, np.nan, 0, 0]])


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
    assert " sort(" not in compiled.as_text()


def scratch(function, *shapes):
    operands = [jax.ShapeDtypeStruct(shape, F32) for shape in shapes]
    return jax.jit(function).lower(*operands).compile().memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize("mapped", [False, True])
def test_the_gradient_of_shared_logits_takes_no_copy_for_each_token(mapped):
    def loss(x, tokens):
        if mapped:
            return jax.vmap(lambda tokens: jaxfix.token_logprobs(x[0], tokens))(tokens).sum()
        return jaxfix.token_logprobs(x, tokens).sum()

    used = scratch(lambda x, t: jax.grad(loss)(x, jnp.int32(t)), (1, 8, 50257), (1600, 8))
    assert used < 2.2 * 4 * 8 * 50257


def test_derivatives_take_no_copy_for_each_token_of_a_row():
    def derivatives(x, t, tokens):
        def score(x, t):
            return jaxfix.token_logprobs(x, jnp.int32(tokens), temperature=t)

        return jax.grad(lambda t: score(x, t).sum())(t), jax.jvp(score, (x, t), (x, t))[1]

    assert scratch(derivatives, (64, 50257), (), (64, 32)) < 4.2 * 4 * 64 * 50257
