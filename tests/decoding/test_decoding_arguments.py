"""Shapes, dtypes, bad arguments and bad rows."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import key, keys

pytestmark = pytest.mark.usefixtures("device")


def zeros(*shape):
    return np.zeros(shape, np.float32)


def ints(*shape):
    return np.zeros(shape, np.int32)


def verify(drafts, draft, target, **options):
    return jaxfix.verify_draft(key(), drafts, draft, target, **options)


@pytest.mark.parametrize(
    ("logits", "tokens", "temperature", "shape"),
    [
        ((9,), (), (), ()),
        ((9,), (4,), (), (4,)),
        ((9,), (4,), (4,), (4,)),
        ((3, 9), (3,), (), (3,)),
        ((3, 9), (3, 0), (), (3, 0)),
        ((3, 9), (1, 5), (3,), (3, 5)),
        ((1, 3, 9), (2, 3), (), (2, 3)),
        ((3, 9), (2, 3, 40), (2, 1), (2, 3, 40)),
    ],
    ids=str,
)
def test_the_shapes_of_token_logprobs(logits, tokens, temperature, shape):
    def score(x, t):
        return jaxfix.token_logprobs(x, ints(*tokens), temperature=t)

    at = zeros(*logits), np.ones(temperature, np.float32)
    assert jax.eval_shape(score, *at).shape == shape
    gradients = jax.eval_shape(jax.grad(lambda *at: score(*at).sum(), (0, 1)), *at)
    assert [x.shape for x in gradients] == [logits, temperature]


def test_requests_broadcast():
    def call():
        arrays = ints(2), zeros(3, 2, 9), zeros(4, 1, 3, 9)
        return jaxfix.verify_draft(keys((5, 1, 1)), *arrays, top_k=ints(3))

    assert [x.shape for x in jax.eval_shape(call)] == [(5, 4, 3, 3), (5, 4, 3)]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jaxfix.filter_logits(zeros(3), ties="last"), ValueError, "'keep' or 'first'"),
        (lambda: jaxfix.filter_logits(zeros(3), top_p=2), ValueError, "top_p from 0 to 1"),
        (lambda: jaxfix.filter_logits(zeros(2, 3), top_k=ints(3)), ValueError, "its settings"),
        (lambda: jaxfix.sample_logits(key(), zeros(3), method=[]), ValueError, "for method"),
        (lambda: jaxfix.token_logprobs(zeros(3), zeros(1)), TypeError, "integers for tokens"),
        (lambda: jaxfix.token_logprobs(zeros(3), True), TypeError, "integers for tokens"),
        (lambda: jaxfix.token_logprobs(zeros(3), [0]), TypeError, "jnp.asarray"),
        (lambda: jaxfix.token_logprobs(zeros(2, 3), 0), ValueError, "tokens of rank 1"),
        (lambda: jaxfix.token_logprobs(zeros(3), ints(1, 1)), ValueError, "tokens of rank 0"),
        (lambda: jaxfix.token_logprobs(zeros(2, 3), ints(4, 2)), ValueError, r"logits\[None\]"),
        (lambda: jaxfix.top_logprobs(zeros(3), 4), ValueError, "n from 0 to 3"),
        (lambda: jax.jit(jaxfix.top_logprobs)(zeros(3), 1), TypeError, "static n"),
        (lambda: verify(0, None, zeros(1, 3)), ValueError, "draft_tokens of shape"),
        (lambda: verify(ints(2), None, zeros(2, 3)), ValueError, r"target_logits .* 3, classes\]"),
        (
            lambda: verify(ints(1), zeros(2, 3), zeros(2, 3)),
            ValueError,
            r"draft_logits .* 1, classes",
        ),
        (lambda: verify(ints(2, 1), None, zeros(3, 2, 3)), ValueError, "broadcast the requests"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("wide", [False, True])
def test_a_token_outside_the_row_never_wraps(wide):
    with jax.enable_x64(wide):
        for tokens in (
            2**32,
            -(2**70),
            np.int64([2**32, -(2**32)]),
            np.uint32([2**31]),
            np.int8(-3),
        ):
            assert np.isnan(jaxfix.token_logprobs(zeros(3), tokens, check=False)).all()


@pytest.mark.parametrize("token", [3, 2**32])
def test_a_token_past_the_row_is_a_fault(token):
    tokens = np.int64([[0, -1], [1, token]])
    with pytest.raises(ValueError, match="row 1 has a token at or past the class count"):
        jaxfix.token_logprobs(zeros(2, 3), tokens)
    compiled = jax.jit(lambda x: jaxfix.token_logprobs(x, tokens, check=True))
    with pytest.raises(jax.errors.JaxRuntimeError, match="row 1 has a token at or past"):
        jax.block_until_ready(compiled(zeros(2, 3)))


def test_a_row_of_padding_alone_may_hold_anything():
    x = np.full((2, 3), np.nan, np.float32)
    assert np.isnan(jaxfix.token_logprobs(x, np.int32([[-1, -100], [-1, -1]]))).all()
    with pytest.raises(ValueError, match="row 1 has a NaN"):
        jaxfix.token_logprobs(x, np.int32([[-1, -100], [-1, 0]]))


@pytest.mark.parametrize("classes", [3, 5000])
@pytest.mark.parametrize(
    ("logit", "temperature", "cause"),
    [(np.nan, 1, "a NaN"), (np.inf, 1, "an infinite"), (-np.inf, 1, "no mass"), (0, -1, "a neg")],
)
def test_bad_rows(classes, logit, temperature, cause):
    x, heat = zeros(3, classes), np.float32([1, temperature, 1])
    x[1] = logit
    calls = {
        "filter_logits": lambda **kw: [jaxfix.filter_logits(x, top_k=2, **kw)],
        "token_logprobs": lambda **kw: [jaxfix.token_logprobs(x, ints(3), **kw)],
        "top_logprobs": lambda **kw: jaxfix.top_logprobs(x, 2, **kw),
        "verify_draft": lambda **kw: verify(ints(0), None, x[:, None], **kw)[:1],
        "sample_logits": lambda **kw: jaxfix.sample_logits(
            key(), x, method="gumbel", return_logprob=True, **kw
        ),
    }
    for name, call in calls.items():
        with pytest.raises(
            ValueError, match=f"{name}: (row 1|request 1, at position 0,) has {cause}"
        ):
            call(temperature=heat)
        for result in map(np.asarray, call(temperature=heat, check=False)):
            invalid = np.isnan(result) if result.dtype == np.float32 else result == -1
            assert_array_equal(invalid.T, np.broadcast_to([False, True, False], invalid.T.shape))
