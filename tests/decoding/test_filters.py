"""`filter_logits` and the log-probabilities against a float64 sort, under both rules for ties."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from tests.decoding.cases import USUAL, columns, kept_by_sorting, rows, true_logprobs
from tests.helpers import DATA, FLOATS, assert_distributed, assert_same_bits, key, keys

pytestmark = pytest.mark.usefixtures("device")

SLACKS = (1 - 2.0**-16, 1 + 2.0**-16)


def assert_accurate(logprobs, expected):
    with np.errstate(over="ignore"):
        finite = np.isfinite(np.float32(expected))
    assert_array_equal(logprobs[~finite], -np.inf)
    error = abs(logprobs[finite] - expected[finite])
    assert (error <= 2e-6 * np.maximum(1, abs(expected[finite]))).all()


@pytest.mark.parametrize("ties", ["keep", "first"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_kept_classes_and_their_log_probabilities(dtype, ties, x64):
    logits, options = rows(6007, dtype), columns(USUAL) | {"ties": ties}
    filtered = np.asarray(jaxfix.filter_logits(logits, **options))
    logprobs = np.asarray(jaxfix.token_logprobs(logits, np.arange(6007)[None, None], **options))
    assert (filtered.dtype, logprobs.dtype) == (dtype, np.float32)
    for i, j in np.ndindex(len(USUAL), len(logits)):
        kept = filtered[i, j] > -np.inf
        fewest, most = (kept_by_sorting(logits[j], *USUAL[i], ties, slack) for slack in SLACKS)
        assert (fewest <= kept).all() and (kept <= most).all(), (USUAL[i], j)
        assert_same_bits(filtered[i, j][kept], logits[j][kept])
        assert_accurate(logprobs[i, j], true_logprobs(logits[j], USUAL[i][0], kept))


@pytest.mark.parametrize("temperature", [1.0, 0.3, 7.0])
def test_whole_real_rows(temperature):
    logits = np.load(DATA / "xlmr_logits.npy")[:4]
    every_class = np.arange(logits.shape[1])[None]
    logprobs = np.asarray(jaxfix.token_logprobs(logits, every_class, temperature=temperature))
    top, tokens = map(np.asarray, jaxfix.top_logprobs(logits, 20, temperature=temperature))
    assert_array_equal(tokens, np.argsort(-np.float32(logits), kind="stable")[:, :20])
    assert_same_bits(top, np.take_along_axis(logprobs, tokens, 1))
    for row, own in zip(logits, logprobs, strict=True):
        assert_accurate(own, true_logprobs(row, temperature, True))


@pytest.mark.peers
def test_first_ties_are_those_of_hugging_face_on_rows_with_none():
    import torch
    from transformers.generation import logits_process as hf

    real = np.load(DATA / "gpt2_logits.npy")
    rng = np.random.default_rng(0)
    logits = np.stack([rng.permutation(np.unique(row))[:20000] for row in real])
    filtered = np.asarray(jaxfix.filter_logits(logits, **columns(USUAL), ties="first"))

    def warp(temperature, top_k, top_p, min_p, slack):
        scores = hf.TemperatureLogitsWarper(temperature)(None, torch.tensor(np.float64(logits)))
        if top_k:
            scores = hf.TopKLogitsWarper(top_k)(None, scores)
        if top_p < 1:
            scores = hf.TopPLogitsWarper(top_p * slack)(None, scores)
        if min_p:
            scores = hf.MinPLogitsWarper(min_p / slack)(None, scores)
        return scores.isfinite().numpy()

    for setting, kept in zip(USUAL, filtered > -np.inf, strict=True):
        fewest, most = (warp(*setting, slack) for slack in SLACKS)
        assert (fewest <= kept).all() and (kept <= most).all(), setting


@pytest.mark.parametrize(
    ("options", "survivors"),
    [
        ({"top_k": 1}, [1]),
        ({"top_k": 3}, [0, 1, 3]),
        ({"top_k": 6}, [0, 1, 2, 3, 4]),
        ({"top_k": -1}, [0, 1, 2, 3, 4]),
        ({"top_k": np.int32([-3])}, [0, 1, 2, 3, 4]),
        ({"top_p": 0}, [1]),
        ({"top_p": 0.63}, [0, 1, 3]),
        ({"top_p": 0.7, "top_k": 3}, [1, 3]),  # top-p sees only the ties that top-k left.
        ({"min_p": 1}, [1, 3]),
        ({"min_p": 0.4, "top_k": 3}, [0, 1, 3]),
        ({"temperature": 0, "top_k": 3}, [1]),
    ],
    ids=str,
)
def test_first_ties_rank_by_index(options, survivors):
    row = np.float32([*np.log([2, 4, 1, 4, 2]), -np.inf])
    filtered = np.asarray(jaxfix.filter_logits(row, **options, ties="first"))
    assert np.flatnonzero(filtered > -np.inf).tolist() == survivors


@pytest.mark.parametrize("method", ["cdf", "gumbel"])
def test_top_k_of_tied_bfloat16_logits(method):
    row = np.array([6, 5, 5, 5, 5, 0], jnp.bfloat16)
    drawn = jaxfix.sample_logits(keys(50000), row, top_k=2, ties="first", method=method)
    assert_distributed(drawn, [np.e, 1, 0, 0, 0, 0])


def test_a_top_k_of_one_is_greedy():
    logits = rows(6007, jnp.bfloat16)
    tokens = jaxfix.sample_logits(key(), logits, top_k=1, ties="first")
    assert_array_equal(tokens, np.float32(logits).argmax(axis=1))


def test_special_values():
    row = np.float32([3, 3, -1e9, -np.inf])
    tokens, half = np.int32([0, 1, 2, 3, -1, -100]), -np.log(2)
    scores = jax.jit(lambda t: jaxfix.token_logprobs(row, tokens, temperature=t, check=True))
    assert_same_bits(scores(1.0), np.float32([half, half, -1e9, -np.inf, np.nan, np.nan]))
    assert_same_bits(scores(0.0), np.float32([0, *[-np.inf] * 3, np.nan, np.nan]))
    logprobs, ranked = jaxfix.top_logprobs(row[::-1], 4, temperature=0)
    assert (logprobs.tolist(), ranked.tolist()) == ([0, *[-np.inf] * 3], [2, 3, 1, 0])


def test_integer_logits_are_ranked_exactly_and_returned_as_float32():
    logits = np.int32([2**30, 2**30 + 1, 5])
    assert_same_bits(jaxfix.filter_logits(logits, top_k=1), np.float32([-np.inf, 2**30, -np.inf]))
    np.testing.assert_allclose(jaxfix.token_logprobs(logits, 0), -np.log(1 + np.e), rtol=1e-6)
