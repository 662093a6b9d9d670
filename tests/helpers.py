"""Inputs and statistics that several test files use."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from jaxfix._backend import SIGNATURES

DATA = Path(__file__).parent / "data"
FLOATS = [np.dtype(t) for t in (jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64)]

# Seeds are fixed, so this is the chance that a right sampler would have failed when written.
SIGNIFICANCE = 1e-5


def raises(match):
    """From compiled code. JAX's fast path makes a ValueError of an error that comes at once."""
    return pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=match)


def scratch_bytes(op, index=0, **sizes):
    """What a call asks of a GPU for each row of one of its scratch arrays."""
    return SIGNATURES[op].scratch[index].row_bytes({"sharers": 1} | sizes)


def key(seed=0):
    return jax.random.key(seed)


def keys(count, seed=0):
    return jax.random.split(key(seed), count)


def random_rows(seed, shape, dtype=np.float32, log=False):
    """Weights or logits over several octaves, a third of them absent, with mass in every row."""
    rng = np.random.default_rng(seed)
    logits = np.where(rng.random(shape) < 1 / 3, -np.inf, 2 * rng.standard_normal(shape))
    np.put_along_axis(logits, rng.integers(shape[-1], size=(*shape[:-1], 1)), 1.0, -1)
    return (logits if log else np.exp(logits.clip(max=10))).astype(dtype)


def softmax(logits):
    logits = np.asarray(logits).astype(np.float64)
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def assert_distributed(draws, weights):
    """Chi-square. Classes too rare to test alone are pooled by rarity, so that tails count."""
    draws, weights = np.asarray(draws).ravel(), np.asarray(weights).astype(np.float64).ravel()
    counts = np.bincount(draws, minlength=len(weights))
    assert len(counts) == len(weights)
    assert not counts[weights == 0].any()
    weights = weights / weights.max()
    order = np.argsort(weights, kind="stable")[(weights == 0).sum() :]
    expected = weights[order] / weights.sum() * len(draws)
    pools = np.unique((expected.cumsum() // 40).clip(1), return_inverse=True)[1]
    observed, expected = np.bincount(pools, counts[order]), np.bincount(pools, expected)
    if len(expected) > 1:
        statistic = ((observed - expected) ** 2 / expected).sum()
        assert scipy.stats.chi2.sf(statistic, len(expected) - 1) > SIGNIFICANCE


def assert_share(hits, probability):
    hits = np.asarray(hits)
    assert scipy.stats.binomtest(int(hits.sum()), hits.size, probability).pvalue > SIGNIFICANCE


def assert_same_bits(actual, expected):
    """NaNs match whatever their payload."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    bits = f"u{actual.itemsize}"
    differ = actual.view(bits) != expected.view(bits)
    actual, expected = actual[differ], expected[differ]
    with np.errstate(invalid="ignore"):
        wrong = ~(np.isnan(actual) & np.isnan(expected))
    assert not wrong.any(), (np.argwhere(differ)[wrong][:5], actual[wrong][:5], expected[wrong][:5])
