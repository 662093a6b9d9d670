"""What `verify_draft` emits follows the target, whatever the draft."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from tests.decoding.cases import by_name, rows, true_odds
from tests.helpers import FLOATS, assert_distributed, assert_share, key, keys, raises
from tests.reference import decoding, sampling

on_each_device = pytest.mark.usefixtures("device")

CLASSES, DRAFTS, REQUESTS = 4, 2, 60000
OFF, FILTERED, GREEDY = (1.0, 0, 1.0, 0.0), (0.8, 3, 0.9, 0.0), (0.0, 0, 1.0, 0.0)

# Each model is a Markov chain: row i follows token i, and the last row starts.
TARGET, OTHER = np.float32(np.random.default_rng(0).standard_normal((2, CLASSES + 1, CLASSES)))
LOW = np.arange(CLASSES) < 2
MODELS = {
    "unrelated": (OTHER, TARGET),
    "equal": (TARGET, TARGET),
    "nearly equal": (TARGET + 1e-7 * OTHER, TARGET),
    "disjoint": (np.where(LOW, OTHER, -np.inf), np.where(LOW, -np.inf, TARGET)),
}


def emitted_odds(draft_odds, draft_row, target_row, **options):
    """Exactly, but for a 64-bit word's rounding. The kernels equal this reference."""
    p = decoding.probabilities(target_row, **options)
    q = None if draft_row is None else decoding.probabilities(draft_row, **options)
    odds = np.zeros(len(p))
    for token in np.flatnonzero(draft_odds):
        hits, cases, left = decoding.draft_odds(p, q, token)
        accepted = min(hits / cases, 1)
        odds[token] += draft_odds[token] * accepted
        odds += draft_odds[token] * (1 - accepted) * np.float64(left) / int(left.sum())
    return odds


@pytest.mark.parametrize("ties", ["keep", "first"])
@pytest.mark.parametrize("setting", [OFF, FILTERED, GREEDY, (3.0, 0, 0.55, 0.1)], ids=str)
@pytest.mark.parametrize("dtype", FLOATS[1:3], ids=str)
def test_the_emitted_distribution_is_exactly_within_the_bound(dtype, setting, ties):
    kinds, options = rows(24, dtype), by_name(setting) | {"ties": ties}
    for draft, target in itertools.product(kinds[:7], repeat=2):
        expected = true_odds(target, setting, ties)
        kept = decoding.kept_logits(draft, **options)
        masses = np.diff(np.float64(sampling.class_ends(kept, True, setting[0])), prepend=0)
        certain = np.arange(24) == np.argmax(draft)
        for drawn, model in [(masses / masses.sum(), draft), (certain, None)]:
            odds = emitted_odds(drawn, model, target, **options)
            assert abs(odds - expected).sum() / 2 <= 2.0**-14
            assert not odds[expected < np.exp(-64) * expected.max()].any()


@jax.jit(static_argnames="has_model")
def generate(own_key, draft_model, target_model, options, most, has_model):
    """Three tokens, by as many rounds of drafting and verifying. One key serves both steps."""

    def one_round(state, round_key):
        text, length = state
        path = [text[length]]
        for step_key in (round_key, jax.random.fold_in(round_key, 1)):
            path.append(jaxfix.sample_logits(step_key, draft_model[path[-1]], **options))
        path = jnp.stack(path)
        drafts = jnp.where(jnp.arange(DRAFTS) < most, path[1:], -1)
        logits = draft_model[path[:-1]] if has_model else None
        tokens, count = jaxfix.verify_draft(
            round_key, drafts, logits, target_model[path], **options
        )
        return (jax.lax.dynamic_update_slice(text, tokens, [length + 1]), length + count), count

    def one_request(request_key):
        start = jnp.full(3 * (DRAFTS + 1) + 1, CLASSES), 0
        (text, _), counts = jax.lax.scan(one_round, start, jax.random.split(request_key, 3))
        return text[1:4], counts[0]

    return jax.vmap(one_request)(jax.random.split(own_key, REQUESTS))


@on_each_device
@pytest.mark.parametrize(
    ("models", "setting", "most", "has_model"),
    [
        *[(name, OFF, DRAFTS, True) for name in MODELS],
        ("unrelated", FILTERED, DRAFTS, True),
        ("unrelated", GREEDY, DRAFTS, True),
        ("unrelated", OFF, 1, True),
        ("unrelated", OFF, 0, True),
        ("unrelated", FILTERED, DRAFTS, False),
    ],
    ids=str,
)
def test_whole_sequences_follow_the_target(models, setting, most, has_model):
    draft, target = MODELS[models]
    text, counts = map(
        np.asarray, generate(key(), draft, target, by_name(setting), most, has_model)
    )
    p, q = (np.stack([true_odds(row, setting) for row in model]) for model in (target, draft))
    odds = np.einsum("a,ab,bc->abc", p[-1], p[:-1], p[:-1])
    assert_distributed(np.ravel_multi_index(text.T, odds.shape), odds)
    overlap = np.minimum(p[-1], q[-1]).sum() if has_model else p[-1] @ q[-1]
    assert_share(counts > 1, min(overlap, 1) if most else 0)
    assert counts.max() <= most + 1


@on_each_device
def test_a_draft_that_its_own_model_cuts_counts_as_certain():
    draft, target = np.float32([[0, 1, 2, 3]]), np.float32([[3, 2, 1, 0]] * 2)
    tokens, _ = jaxfix.verify_draft(keys(REQUESTS), np.int32([0]), draft, target, top_k=3)
    assert_distributed(tokens[:, 0], np.exp(target[0]) * (target[0] > 0))


@on_each_device
@pytest.mark.parametrize("classes", [7, 5000])
def test_padding_changes_no_token_and_may_hold_anything(classes):
    draft = np.float32(np.random.default_rng(0).standard_normal((50, 5, classes)))
    target, drafts = draft + 0.2 * draft[::-1], np.array(jaxfix.sample_logits(key(1), draft))
    tokens, counts = jaxfix.verify_draft(key(), drafts[:, :2], draft[:, :2], target[:, :3])
    drafts[:, 2:], draft[:, 2:], target[:, 3:] = [-1, 10**9, 0], np.nan, np.nan
    padded, padded_counts = jaxfix.verify_draft(key(), drafts[:, :4], draft[:, :4], target)
    assert_array_equal(padded, np.pad(tokens, ((0, 0), (0, 2)), constant_values=-1))
    assert_array_equal(padded_counts, counts)
    assert set(counts.tolist()) == {1, 2, 3}


@on_each_device
def test_with_no_drafts_it_draws_from_the_target():
    tokens, counts = jaxfix.verify_draft(keys(REQUESTS), np.int32([]), OTHER[:0], TARGET[:1])
    assert_distributed(tokens, np.exp(TARGET[0]))
    assert_array_equal(counts, 1)


@on_each_device
@pytest.mark.parametrize("classes", [7, 5000])
@pytest.mark.parametrize(
    ("spoilt", "value", "cause"),
    [
        ("target", np.nan, "NaN logit in target_logits"),
        ("target", np.inf, "infinite logit in target_logits"),
        ("tokens", 5000, "draft token"),
        ("tokens", -2, "draft token"),
        ("tokens", 2**32 - 1, "draft token"),
    ],
)
def test_a_fault_counts_only_if_it_is_reached(classes, spoilt, value, cause):
    arrays = {
        "tokens": np.zeros((3, 2), np.int64),
        "draft": np.zeros((3, 2, classes), np.float32),
        "target": np.zeros((3, 3, classes), np.float32),
    }
    arrays["target"][0, 0, 0] = -np.inf  # So the first request's first draft is rejected.
    arrays[spoilt][:2, 1] = value
    tokens, counts = jaxfix.verify_draft(key(), *arrays.values(), check=False)
    assert (counts.tolist(), tokens[1].tolist()) == ([1, 0, 3], [-1] * 3)
    with raises(f"request 1, at position 1, has an? {cause}"):
        jax.block_until_ready(jax.jit(lambda: jaxfix.verify_draft(key(), *arrays.values()))())


@on_each_device
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_bad_draft_row_counts_as_a_certain_draft(value):
    drafts, target = np.int32([2]), np.float32([[3, 2, 1, 0]] * 2)
    draft = np.full((1, 4), value, np.float32)
    tokens, _ = jaxfix.verify_draft(keys(REQUESTS), drafts, draft, target)
    assert_array_equal(tokens, jaxfix.verify_draft(keys(REQUESTS), drafts, None, target)[0])
    assert_distributed(tokens[:, 0], np.exp(target[0]))


@on_each_device
@pytest.mark.parametrize(("fewer", "more"), [(3, 6), (500, 5001)])
@pytest.mark.parametrize("shorter", ["draft", "target"])
def test_either_model_may_have_fewer_classes(fewer, more, shorter):
    rng, count = np.random.default_rng(0), 20_000
    whole = {"draft": rng.normal(size=(1, more)), "target": rng.normal(size=(2, more))}
    whole = {name: np.float32(x) for name, x in whole.items()}
    whole[shorter][:, fewer:] = -np.inf
    given = whole | {shorter: whole[shorter][:, :fewer]}
    drafts = jaxfix.sample_logits(keys(count, 1), given["draft"][0])[:, None]
    tokens, _ = jaxfix.verify_draft(keys(count), drafts, *given.values())
    assert_distributed(tokens[:, 0], np.exp(whole["target"][0]))
    assert_array_equal(tokens, jaxfix.verify_draft(keys(count), drafts, *whole.values())[0])
