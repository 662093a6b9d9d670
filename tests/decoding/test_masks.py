"""Masks, replayed kept sets and entropies."""

import functools
import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxfix
from tests.calls import assert_same_results
from tests.decoding.cases import rows
from tests.decoding.layers import as_mask, assert_near, pack, true_scores
from tests.decoding.test_gradients import scratch
from tests.helpers import DATA, key, keys
from tests.recipes.pages import run_section

pytestmark = pytest.mark.usefixtures("device")

FILTERS = {"temperature": 0.8, "top_k": 20, "top_p": 0.9, "ties": "first"}


def masks_for(logits):
    """From a few classes a row to nearly all, and always the row's second likeliest."""
    rng = np.random.default_rng(0)
    mask = rng.random(logits.shape) < np.resize([0.002, 0.5, 0.99], (len(logits), 1))
    second = np.argsort(-np.float64(logits), kind="stable")[:, 1:2]
    return mask | as_mask(second, logits.shape[-1]), np.int32(second)


@jax.jit
def every_function(x, tokens, mask=None):
    options, drafts = FILTERS | {"mask": mask}, tokens[:2, 0]
    return [
        jaxfix.sample_logits(key(), x, mask=mask, return_logprob=True),
        jaxfix.sample_logits(key(), x, **options, method="gumbel"),
        jaxfix.filter_logits(x, **options),
        jaxfix.token_logprobs(x, tokens, **options, return_entropy=True),
        jaxfix.top_logprobs(x, 30, **options),
        jaxfix.verify_draft(
            keys(9), drafts, x[:2] * 2, x[:3], mask=None if mask is None else mask[:3]
        ),
    ]


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("classes", "dtype", "form"),
    [(5003, jnp.bfloat16, pack), (45, np.float32, np.asarray)],
    ids=["bits", "bools"],
)
def test_a_mask_gives_the_bits_of_minus_infinity(classes, dtype, form):
    x = rows(classes, dtype)[:6]
    mask, tokens = masks_for(x)
    junk = np.resize(np.array([np.nan, np.inf, 1e4], dtype), x.shape)
    expected = every_function(np.where(mask, x, dtype(-np.inf)), tokens)
    assert_same_results(every_function(np.where(mask, x, junk), tokens, form(mask)), expected)


@pytest.mark.parametrize(
    "logits",
    [np.int32([2**31 - 1, 0, 3]), np.int64([2**62, 0, 3]), np.float64([np.nan, 1e9, 1e9 + 3])],
    ids=lambda x: str(x.dtype),
)
def test_a_masked_class_has_no_say_in_narrowing(logits):
    logprob = jaxfix.token_logprobs(logits, 1, mask=np.uint32([0b110]))
    assert_allclose(logprob, -np.log1p(np.exp(3)), rtol=1e-6)


def test_the_rows_of_a_mask_broadcast():
    x, words = np.zeros((2, 3, 40), np.float32), np.ones((5, 1, 1, 2), np.uint32)

    def calls():
        return [
            jaxfix.sample_logits(key(), x, mask=words),
            jaxfix.token_logprobs(x, np.zeros((1, 1, 1), int), mask=words[0, 0, 0], among=words),
            jaxfix.verify_draft(key(), np.zeros(2, int), None, x, mask=words)[1],
            jaxfix.verify_draft(key(), np.zeros(2, int), x[:, 1:, 1:], x, mask=words[0, 0, 0])[1],
        ]

    assert [x.shape for x in jax.eval_shape(calls)] == [(5, 2, 3), (5, 2, 3), (5, 2), (2,)]


@pytest.mark.parametrize("given", ["mask", "among"])
def test_a_mask_takes_no_copy_of_the_logits(given):
    def step(x, other):
        option = {"mask": other > 0} if given == "mask" else {"among": jnp.int32(other[:, :512])}
        return jax.grad(lambda x: jaxfix.token_logprobs(x, np.ones(64, int), **option).sum())(x)

    assert scratch(step, (64, 50257), (64, 50257)) < 0.1 * 4 * 64 * 50257


@pytest.mark.parametrize("filters", [{}, FILTERS], ids=["raw", "filtered"])
def test_entropies_and_gradients_under_a_mask(filters):
    x = rows(50257, np.float32)
    mask, tokens = masks_for(x)
    mask[0], tokens[3] = True, -1
    heat = np.float32(np.linspace(0.5, 2, len(x)))
    incoming = tuple(np.random.default_rng(0).standard_normal(s, np.float32) for s in [(9, 1), 9])

    @jax.jit
    def run(x, heat, mask):
        def score(x, heat):
            options = filters | {"temperature": heat, "mask": mask}
            return jaxfix.token_logprobs(x, tokens, **options, return_entropy=True)

        scores, pull_back = jax.vjp(score, x, heat)
        return scores, pull_back(incoming)

    found = run(np.where(mask, x, np.nan), heat, pack(mask))
    expected = true_scores(x, tokens, incoming, mask=mask, **filters | {"temperature": heat})
    assert_near(found, expected, 3e-5)
    assert_allclose(found[0][1], expected[0][1], rtol=2e-6, atol=2e-6)
    assert_array_equal(np.asarray(found[1][0])[~mask], 0)


def test_the_entropy_has_second_derivatives():
    def plain(x, t):
        return -(jax.nn.softmax(x / t) * jax.nn.log_softmax(x / t)).sum()

    def own(x, t):
        return jaxfix.token_logprobs(x, 0, temperature=t, return_entropy=True)[1]

    def hessian(entropy):
        return jax.jit(jax.hessian(lambda v: entropy(v[:-1], v[-1])))(np.float32([0, 3, 1, 1.5]))

    assert_allclose(hessian(own), hessian(plain), atol=1e-6)


def test_the_entropy_of_greedy_bad_and_padded_rows():
    x = np.float32([[1, 1, 0], [np.nan, 0, 0], [np.nan, 0, 0], [0, 0, -np.inf]])
    options = {"temperature": np.float32([0, 1, 1, 1]), "return_entropy": True}

    def entropy(x):
        return jaxfix.token_logprobs(x, np.int32([0, 0, -1, 0]), **options)[1]

    values, gradient = jax.jit(lambda x: (entropy(x), jax.grad(lambda x: entropy(x).sum())(x)))(x)
    assert_allclose(values, [0, np.nan, np.nan, np.log(2)], rtol=1e-6)
    assert_allclose(gradient, np.tile([[0], [np.nan], [0], [0]], 3), atol=1e-6)


def test_among_acts_as_the_mask_of_its_classes():
    x = rows(70, np.float32)[:4]
    among = np.int32([[69, 0, 0, 31, 32], [-1, 5, -100, 5, 5], [-1] * 5, [3, 3, 3, 3, 70]])
    mask, tokens = np.arange(70) != 31, np.arange(70)[None]
    score = functools.partial(jaxfix.token_logprobs, x, tokens, return_entropy=True)
    expected = score(
        mask=as_mask(among, 70) & mask & [[True], [True], [True], [False]], check=False
    )
    assert_same_results(score(among=among, mask=mask, check=False), expected)
    with pytest.raises(ValueError, match="row 3 has an entry of among at or past the class count"):
        score(among=among, mask=mask)


def test_a_replayed_token_is_never_cut():
    recipe = run_section("training.md", "Replay the kept set")
    x = np.load(DATA / "gpt2_logits.npy").astype(jnp.bfloat16)
    tokens, logprobs, kept = jax.jit(lambda x: recipe["roll_out"](key(), x, 0.8, 20, 0.9))(x)
    assert_array_equal(
        as_mask(np.asarray(kept), 50257), jaxfix.filter_logits(x, **FILTERS) > -np.inf
    )
    replay = jax.jit(recipe["replay"])
    assert_array_equal(replay(x, tokens, kept, 0.8), logprobs)
    assert np.isfinite(replay(-x, tokens, kept, 0.8)).all()
    assert np.isneginf(jaxfix.token_logprobs(-x, tokens, **FILTERS)).all()


def test_filtered_top_logprobs_are_those_of_token_logprobs():
    x = rows(50, np.float32)[:6]
    ranked = np.argsort(-x, kind="stable")[:, :30]

    def with_gradient(score):
        return jax.jit(jax.grad(lambda x: (jnp.exp(score(x) / 2).sum(), score(x)), has_aux=True))(x)

    own = with_gradient(lambda x: jaxfix.top_logprobs(x, 30, **FILTERS)[0])
    expected = with_gradient(lambda x: jaxfix.token_logprobs(x, ranked, **FILTERS))
    assert_array_equal(jaxfix.top_logprobs(x, 30, **FILTERS)[1], ranked)
    assert_array_equal(own[1], expected[1])
    assert_allclose(own[0], expected[0], atol=1e-6)


ROWS = np.zeros((4, 4, 40), np.float32)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"mask": np.ones(39, bool)}, ValueError, "class count, padding included"),
        ({"mask": np.ones(1, np.uint32)}, ValueError, "bits of shape [..., 2]"),
        ({"mask": np.ones(40, np.int32)}, ValueError, "mask != 0"),
        ({"mask": np.zeros(40, np.float32)}, TypeError, "mask == 0"),
        ({"mask": True}, ValueError, "bools of shape [..., 40]"),
        ({"mask": np.ones((4, 2), np.int32)}, ValueError, "mask.reshape((4, 1, 2))"),
        ({"mask": np.ones((3, 1, 40), bool)}, ValueError, "mask (3, 1, 40)"),
        ({"among": 1}, ValueError, "among of shape [..., k]"),
        ({"among": np.ones(3)}, TypeError, "integers for among"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=re.escape(message)):
        jaxfix.token_logprobs(ROWS, np.zeros((4, 4), int), **options)


def test_a_draft_needs_a_mask_for_each_position():
    with pytest.raises(ValueError, match=re.escape("pass mask[..., None, :]")):
        jaxfix.verify_draft(key(), np.zeros(3, int), None, ROWS[:2], mask=ROWS[0, :2] == 0)


@pytest.mark.peers
def test_text_drawn_under_the_masks_of_a_json_grammar_parses():
    import llguidance.numpy

    class Vocabulary:
        """Every byte, and pieces that span the grammar's own."""

        pieces = (b'{"', b'":', b'",', b'"}', b"]}", b"true", b"false", b"name", b"12", b'","')
        tokens = (*(bytes([i]) for i in range(256)), *pieces, b"<end>")
        eos_token_id, bos_token_id = len(tokens) - 1, None

        def __call__(self, text):
            return list(text)

    fields = {
        "name": {"type": "string", "maxLength": 6},
        "sizes": {"type": "array", "items": {"type": "integer", "minimum": 0, "maximum": 999}},
        "ready": {"type": "boolean"},
    }
    schema = {"type": "object", "properties": fields, "required": [*fields]}
    grammar = llguidance.LLMatcher.grammar_from_json_schema(
        schema | {"additionalProperties": False}, {"whitespace_flexible": False}
    )
    tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(Vocabulary()))
    matchers = [llguidance.LLMatcher(tokenizer, grammar) for _ in range(16)]
    mask = llguidance.numpy.allocate_token_bitmask(16, tokenizer.vocab_size)
    texts, rng = [b""] * 16, np.random.default_rng(0)
    for step_key in keys(200):
        for row, matcher in enumerate(matchers):
            llguidance.numpy.fill_next_token_bitmask(matcher, mask, row)
        logits = rng.standard_normal((16, tokenizer.vocab_size), np.float32)
        for row, token in enumerate(
            jaxfix.sample_logits(step_key, logits, mask=mask, top_k=9).tolist()
        ):
            if token != Vocabulary.eos_token_id:
                assert matchers[row].consume_token(token)
                texts[row] += Vocabulary.tokens[token]
    assert len(set(texts)) == 16
    for text in texts:
        assert [type(value) for value in json.loads(text).values()] == [str, list, bool]
