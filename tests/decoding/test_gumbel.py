"""`method="gumbel"` has the odds of the default draw, and survives rounding."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxfix
from tests.decoding.cases import USUAL, by_name, true_odds
from tests.helpers import DATA, assert_distributed, key, keys
from tests.reference import decoding
from tests.reference.streams import Stream

on_each_device = pytest.mark.usefixtures("device")

HIGHEST = 2**64 - 1


def winning_share(row, rival_words):
    """For each word of class 0, the share of all 2^64 words with which class 1 beats it."""
    wins = np.zeros_like(rival_words)
    for bit in reversed(range(64)):
        tried = wins | np.uint64(1 << bit)
        times = decoding.finishing_times(np.stack([rival_words, tried - 1], axis=-1), row, 1.0)
        wins = np.where(times[:, 1] < times[:, 0], tried, wins)
    return wins / 2.0**64


@pytest.mark.parametrize("depth", [0, 0.3, 2, 9, 16.7, 22, 27.7, 40, 43.5, 50])
def test_the_tail_of_the_noise_is_long_enough_for_the_bound_on_the_odds(depth):
    """float32's Gumbel noise ends at 16.7. The rival stands for all the other classes together."""
    times, weights = np.polynomial.laguerre.laggauss(12)
    rival_words = np.uint64(np.minimum(-np.expm1(-times), 1 - 2.0**-53) * 2.0**64)
    row = np.float32([0, -depth])
    odds, p = weights @ winning_share(row, rival_words), 1 / (1 + np.exp(-np.float64(row[1])))
    assert abs(odds - p) <= 2.0**-17 * p + 2.0**-62  # The bound allows 2^-40.


def test_extreme_words_draw_nothing_absent_or_over_64_down():
    row = np.float32([-np.inf, -1e9, -64.001, 0])
    for temperature in (1.0, 0.0):
        times = decoding.finishing_times(np.uint64([0, 0, 0, HIGHEST]), row, temperature)
        assert times.argmin() == 3 and np.isfinite(times[3])
    assert decoding.finishing_times(np.uint64([0, HIGHEST]), row[::3], np.inf).argmin() == 1


@on_each_device
@pytest.mark.kernels
@pytest.mark.parametrize("classes", [16, 4224])
def test_the_kernels_under_extreme_words(classes):
    """Of every 128 classes, the rigged build gives 8 the lowest word and the next 8 the highest."""
    place = np.arange(classes) % 128
    lucky = np.float32([-np.inf, -1e9, -64.001, -43.7, -43.6, -30, 0])[:, None]
    logits = np.where(place < 8, lucky, np.where(place < 16, 0, -np.inf)).astype(np.float32)
    tokens = np.asarray(jaxfix.sample_logits(key(), logits, method="gumbel"))
    assert (place[tokens[:3]] // 8 == 1).all()
    for i, row in enumerate(logits):
        assert tokens[i] == decoding.sample_gumbel(Stream(key(), i), row)


@on_each_device
@pytest.mark.parametrize("classes", [60, 5000])
@pytest.mark.parametrize("setting", [USUAL[0], USUAL[4], USUAL[-1]], ids=str)
def test_tokens_follow_the_filtered_distribution(classes, setting):
    row = np.float32(np.round(4 * np.random.default_rng(1).standard_normal(classes)) / 2)
    options = by_name(setting) | {"ties": "first"}
    tokens = jaxfix.sample_logits(keys(30000), row, **options, method="gumbel")
    assert_distributed(tokens, true_odds(row, setting, "first"))


@on_each_device
def test_rounding_real_logits_to_bfloat16_changes_few_tokens():
    """GPT-2's logits are near -100, where bfloat16's step of 0.5 would change the odds a lot."""
    logits = np.load(DATA / "gpt2_logits.npy")
    logits -= logits.max(axis=1, keepdims=True)

    def changes(method):
        exact, rounded = (
            np.asarray(jaxfix.sample_logits(keys((64, 8)), x, method=method))
            for x in (logits, logits.astype(jnp.bfloat16))
        )
        return (exact != rounded).sum()

    assert changes("gumbel") <= 10 < 40 <= changes("cdf")


@on_each_device
def test_a_class_keeps_its_noise_when_others_are_cut_or_added():
    logits = np.float32(np.random.default_rng(0).standard_normal((200, 5000)))
    tokens = np.asarray(jaxfix.sample_logits(key(), logits, method="gumbel"))
    among_few = np.asarray(jaxfix.sample_logits(key(), logits[:, :2000], method="gumbel"))
    among_top = np.asarray(jaxfix.sample_logits(key(), logits, top_k=2000, method="gumbel"))
    is_top = (logits > np.take_along_axis(logits, tokens[:, None], 1)).sum(axis=1) < 2000
    np.testing.assert_array_equal(tokens == among_few, tokens < 2000)
    np.testing.assert_array_equal(tokens == among_top, is_top)
