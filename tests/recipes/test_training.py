"""docs/training.md, against float64."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxfix
from tests.helpers import key, softmax
from tests.recipes.pages import run_section

LOGITS = np.random.default_rng(0).standard_normal((2, 5, 40), np.float32)
REAL = np.arange(5) < np.array([[3], [5]])
SETTINGS = {"temperature": np.float32([[0.7], [1.2]]), "top_k": 10}


@pytest.fixture(scope="module")
def losses():
    return run_section("training.md") | run_section("training.md", "Padding")


@pytest.fixture
def rollout():
    """Tokens with padding, their log-probabilities and their advantages."""
    tokens, logprobs = jaxfix.sample_logits(key(), LOGITS, **SETTINGS, return_logprob=True)
    advantages = np.linspace(-1, 2, 10).reshape(2, 5)
    return np.where(REAL, tokens, -1), np.where(REAL, logprobs, np.nan), advantages


def test_cross_entropy_ignores_padding(losses):
    labels = np.where(REAL, np.arange(10).reshape(2, 5), -100)
    loss, gradient = jax.value_and_grad(losses["cross_entropy"])(LOGITS, labels)
    chosen, p = np.arange(40) == labels[..., None], softmax(LOGITS)
    assert_allclose(loss, -np.log(p[chosen]).mean(), rtol=1e-6)
    assert_allclose(gradient, REAL[..., None] * (p - chosen) / REAL.sum(), atol=1e-7)


def test_on_policy_the_loss_has_the_gradient_of_the_filtered_policy(losses, rollout):
    tokens, _, advantages = rollout
    loss, gradient = jax.value_and_grad(losses["clipped_policy_loss"])(LOGITS, *rollout, SETTINGS)
    assert_allclose(loss, -advantages[REAL].mean(), rtol=1e-6)
    kept, temperature = np.sort(LOGITS)[..., -10:-9] <= LOGITS, SETTINGS["temperature"][..., None]
    p = softmax(np.where(kept, LOGITS / temperature, -np.inf))
    score = ((np.arange(40) == tokens[..., None]) - p) / temperature
    assert_allclose(gradient, -(REAL * advantages)[..., None] * score / REAL.sum(), atol=1e-6)


def test_one_product_gives_replayed_and_raw_scores(rollout):
    both = jax.jit(run_section("training.md", "The output layer")["replayed_and_raw"])
    tokens, kept = rollout[0].clip(0), np.argsort(-LOGITS)[..., :10]
    with jax.default_matmul_precision("highest"):
        replayed, raw, entropy = both(LOGITS, np.eye(40), tokens, kept, 0.7)
    p, chosen = softmax(LOGITS), np.arange(40) == tokens[..., None]
    assert_allclose(replayed[0][REAL[0]], rollout[1][0][REAL[0]], atol=1e-5)
    assert_allclose(raw.ravel(), np.log(p[chosen]), rtol=1e-5)
    assert_allclose(entropy, -(p * np.log(p)).sum(axis=-1), rtol=1e-5)


def test_a_token_that_has_left_the_kept_set_gives_no_gradient(losses, rollout):
    logits = LOGITS.copy()
    logits[1, 4, rollout[0][1, 4]] = -9
    loss, gradient = jax.value_and_grad(losses["clipped_policy_loss"])(logits, *rollout, SETTINGS)
    assert_allclose(loss, -rollout[2][REAL][:-1].sum() / REAL.sum(), rtol=1e-6)
    assert_array_equal(gradient[1, 4], 0)
    assert np.isfinite(gradient).all()
