"""The filters of `sample_logits` keep the classes that a float64 sort keeps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxfix
from tests.helpers import DATA, assert_distributed, key, keys, softmax

pytestmark = pytest.mark.usefixtures("device")

NAMES = ("temperature", "top_k", "top_p", "min_p")
SETTINGS = [
    (1.0, 0, 1.0, 0.0),
    (1.0, 1, 1.0, 0.0),
    (1.0, 50, 1.0, 0.0),
    (3.0, 5000, 1.0, 0.0),
    (1.0, 0, 0.9, 0.0),
    (0.7, 0, 0.31, 0.0),
    (1.0, 0, 1.0, 0.05),
    (0.8, 50, 0.9, 0.0),
    (2.0, 1000, 0.95, 0.1),
]


def rows(classes):
    """Flat, peaked, heavily tied, mostly masked, and real."""
    rng = np.random.default_rng(classes)
    normal = rng.standard_normal(classes)
    masked = np.where(
        rng.random(classes) < 40 / classes, normal, rng.choice([-np.inf, -1e9], classes)
    )
    real = np.resize(np.load(DATA / "gpt2_logits.npy")[0], classes)
    return np.float32([0.01 * normal, 5 * normal, np.round(normal), masked, real])


def kept(row, temperature, top_k, top_p, min_p, slack=1.0):
    """The contract in float64. A slack above 1 moves the inexact boundaries outwards."""
    temperature, top_p, min_p = np.float64(np.float32([temperature, top_p, min_p]))
    values, inverse, counts = np.unique(-np.float64(row), return_inverse=True, return_counts=True)
    weights = np.exp((values[0] - values) / temperature)
    keep = (counts.cumsum() - counts < top_k) | (top_k == 0)
    mass = weights * counts * keep
    keep &= (mass.cumsum() - mass < top_p * slack * mass.sum()) | (top_p == 1)
    keep &= weights * slack >= min_p
    keep[0] = True
    return keep[inverse]


def sample(key, logits, settings):
    """Tokens and log-probabilities of shape [settings, rows]."""
    columns = (np.array(column)[:, None] for column in zip(*settings, strict=True))
    options = dict(zip(NAMES, columns, strict=True))
    return map(np.asarray, jaxfix.sample_logits(key, logits, **options, return_logprob=True))


def assert_keeps(row, temperature, token, logprob, fewest, most):
    """A token's log-probability gives away the mass that was kept."""
    assert most[token]
    depths = (np.float64(row) - np.float64(row.max())) / np.float64(np.float32(temperature))
    low, high = (np.log(np.exp(depths[mask]).sum()) for mask in (fewest, most))
    error = 2.0**-20 + abs(np.spacing(logprob))
    assert low - error <= depths[token] - logprob <= high + error


@pytest.mark.parametrize(
    ("classes", "dtype"), [(50257, np.float32), (50257, jnp.bfloat16), (262144, np.float32)]
)
def test_the_kept_mass(classes, dtype):
    logits = rows(classes).astype(dtype)
    tokens, logprobs = sample(key(), logits, SETTINGS)
    assert logprobs.dtype == np.float32
    for i, j in np.ndindex(tokens.shape):
        fewest, most = (kept(logits[j], *SETTINGS[i], 1 + sign * 2.0**-16) for sign in (-1, 1))
        assert_keeps(logits[j], SETTINGS[i][0], tokens[i, j], logprobs[i, j], fewest, most)


@pytest.mark.peers
@pytest.mark.parametrize("classes", [50257, 262144])
def test_the_kept_mass_is_that_of_hugging_face(classes):
    """Its top-p cuts through a tie, where ours keeps the tie whole."""
    import torch
    from transformers.generation import logits_process as hf

    logits = rows(classes)
    tokens, logprobs = sample(key(), logits, SETTINGS)

    def warp(row, temperature, top_k, top_p, min_p, slack):
        scores = hf.TemperatureLogitsWarper(temperature)(None, torch.tensor(np.float64(row[None])))
        if top_k:
            scores = hf.TopKLogitsWarper(top_k)(None, scores)
        if top_p < 1:
            scores = hf.TopPLogitsWarper(top_p * slack)(None, scores)
        if min_p:
            scores = hf.MinPLogitsWarper(min_p / slack)(None, scores)
        return row >= row[scores[0].isfinite().numpy()].min()

    for i, j in np.ndindex(tokens.shape):
        fewest, most = (warp(logits[j], *SETTINGS[i], 1 + sign * 2.0**-16) for sign in (-1, 1))
        assert_keeps(logits[j], SETTINGS[i][0], tokens[i, j], logprobs[i, j], fewest, most)


@pytest.mark.parametrize("classes", [60, 6000])
@pytest.mark.parametrize("setting", [SETTINGS[0], *SETTINGS[-2:]])
def test_tokens_follow_the_filtered_distribution(classes, setting):
    row = np.float32(np.round(4 * np.random.default_rng(1).standard_normal(classes)) / 2)
    options = dict(zip(NAMES, setting, strict=True))
    tokens, logprobs = jaxfix.sample_logits(keys(50000), row, **options, return_logprob=True)
    odds = softmax(np.where(kept(row, *setting), row / setting[0], -np.inf))
    assert_distributed(tokens, odds)
    assert_allclose(np.exp(np.float64(logprobs)), odds[np.asarray(tokens)], rtol=2.0**-17)


@pytest.mark.parametrize(
    ("options", "survivors"),
    [
        ({"top_k": 1}, [1, 3]),
        ({"top_k": 2}, [1, 3]),
        ({"top_k": 3}, [0, 1, 3, 4]),
        ({"top_k": 0}, [0, 1, 2, 3, 4]),
        ({"top_k": 6}, [0, 1, 2, 3, 4]),
        ({"top_k": np.uint32(2**32 - 1)}, [0, 1, 2, 3, 4]),
        ({"top_p": 0}, [1, 3]),
        ({"top_p": 0.63}, [0, 1, 3, 4]),
        ({"top_p": 0.63, "top_k": 4}, [1, 3]),  # top-p sees only the mass that top-k left.
        ({"top_p": 0.63, "temperature": 0.5}, [1, 3]),
        ({"top_p": 0.63, "min_p": 0.3}, [0, 1, 3, 4]),  # It does see what min-p will cut.
        ({"min_p": 1}, [1, 3]),
        ({"min_p": 0.3, "temperature": 2}, [0, 1, 2, 3, 4]),
        ({"temperature": np.inf}, [0, 1, 2, 3, 4]),
        ({"temperature": 0}, [1]),
        ({"temperature": 0, "top_k": 3, "top_p": 0.9}, [1]),
    ],
    ids=str,
)
def test_ties_stay_together_and_filters_apply_in_order(options, survivors):
    row = np.float32([*np.log([2, 4, 1, 4, 2]), -np.inf])
    assert_array_equal(
        np.unique(np.asarray(jaxfix.sample_logits(keys(500), row, **options))), survivors
    )


@pytest.mark.parametrize("classes", [9, 3000, 50257])
def test_greedy_takes_the_first_maximum_with_certainty(classes):
    logits = np.float32(np.random.default_rng(0).integers(classes // 3, size=(20, classes)))
    tokens, logprobs = jaxfix.sample_logits(key(), logits, temperature=0, return_logprob=True)
    assert_array_equal(tokens, logits.argmax(1))
    assert_array_equal(logprobs, 0)


def test_top_k_tells_neighbouring_floats_apart():
    row = np.random.default_rng(0).permutation(np.arange(9000, dtype=np.uint32)).view(np.float32)
    tokens = np.unique(np.asarray(jaxfix.sample_logits(keys(2000), row, top_k=7)))
    assert_array_equal(tokens, np.flatnonzero(row.view(np.uint32) >= 9000 - 7))


def test_filters_that_are_off_change_no_draw():
    logits = rows(50257)
    off = jaxfix.sample_logits(key(), logits, top_k=0, top_p=1, min_p=0)
    assert_array_equal(off, jaxfix.sample_logits(key(), logits))


def test_changing_the_settings_compiles_nothing(caplog):
    logits, own_key = np.ones((2, 77), np.float32), key()

    def call(setting):
        return jaxfix.sample_logits(own_key, logits, **dict(zip(NAMES, setting, strict=True)))

    def compilations(function, settings):
        caplog.clear()
        with jax.log_compiles():
            for setting in settings:
                function(setting)
        return caplog.text.count("Compiling")

    for function in (call, jax.jit(call)):
        compilations(function, SETTINGS[:1])
        assert compilations(function, [*SETTINGS, (0.0, 0, 1.0, 0.0)]) == 0
    assert compilations(jax.jit(lambda setting: call(setting)), SETTINGS) == 1


@pytest.mark.parametrize("classes", [9, 5000])
def test_a_negative_top_k_is_off(classes):
    logits = np.random.default_rng(0).standard_normal((3, classes), np.float32)

    def draw(top_k):
        return jaxfix.sample_logits(keys((20, 1)), logits, top_k=top_k, top_p=0.9)

    for off in (-1, np.int8(-1), -(2**70)):
        np.testing.assert_array_equal(draw(off), draw(0))
    for call in (jax.jit(draw), draw):
        np.testing.assert_array_equal(call(np.int32([-1, 0, 2])), draw(np.int32([0, 0, 2])))
