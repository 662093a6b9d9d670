"""Inputs on which other libraries' samplers go wrong."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import DATA, assert_distributed, assert_share, key, keys, softmax

pytestmark = pytest.mark.usefixtures("device")


def from_weights(weights, draws):
    return np.asarray(jaxfix.multinomial(key(), weights, draws, True))


def from_logits(logits, draws):
    return np.asarray(jaxfix.categorical(key(), logits, shape=(draws,)))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_no_zero_among_a_million_small_weights_is_drawn(dtype):
    weights = (np.random.default_rng(0).standard_normal(10**6).clip(0) * 3e-5).astype(dtype)
    assert_distributed(from_weights(weights, 10**6), weights)
    assert_distributed(jaxfix.choice(key(1), 10**6, (10**6,), p=weights), weights)


def test_four_classes_among_zeros():
    weights = np.zeros(513, np.float32)
    weights[[36, 278, 358, 457]] = 0.3, 0.4, 0.6, 0.9
    assert_distributed(from_weights(weights, 3 * 10**7), weights)


def test_a_float16_one_hot_always_gives_its_class():
    weights = np.zeros(151936, np.float16)
    weights[100000] = 1
    assert_array_equal(jaxfix.multinomial(keys(20000), weights, 1), 100000)


def test_equal_bfloat16_logits_are_even():
    assert_distributed(from_logits(np.zeros(1000, jnp.bfloat16), 10**6), np.ones(1000))


def test_real_logits_in_bfloat16():
    logits = np.load(DATA / "gpt2_logits.npy")[1].astype(jnp.bfloat16)
    drawn, expected = from_logits(logits, 10**6), softmax(logits)
    assert round(expected[546], 3) == 0.082
    assert_share(drawn == 546, expected[546])
    assert_distributed(drawn, expected)


def test_more_equal_weights_than_float32_can_count():
    drawn = from_weights(jnp.ones(2**25, np.float32), 10**5)
    assert_distributed(drawn % 4, np.ones(4))
    assert_distributed(drawn >> 19, np.ones(64))


@pytest.mark.exhaustive
def test_every_one_of_thirty_million_classes_can_be_drawn():
    classes, draws = 3 * 10**7, 4 * 10**8
    drawn = jaxfix.multinomial(key(), jnp.ones(classes, np.float32), draws, True)
    seen = jnp.zeros(classes, np.int32).at[drawn].set(1)
    assert_share(np.asarray(seen) == 0, np.exp(-draws / classes))


def test_a_tail_of_weights_below_the_precision_of_the_sum():
    weights = np.append(1, np.full(10**6, 5e-8)).astype(np.float32)
    assert_share(from_weights(weights, 10**6) > 0, 0.05 / 1.05)


def test_a_tail_of_logits_beyond_float32_gumbel_noise():
    logits, tail = np.append(0, np.full(262144, -20.5)).astype(np.float32), 262144 * np.exp(-20.5)
    assert_share(from_logits(logits, 10**7) > 0, tail / (1 + tail))


@pytest.mark.parametrize(
    ("sample", "values", "expected"),
    [
        (from_weights, [3e38, 3e38, 3e38], [1, 1, 1]),
        (from_weights, [0, 1e-40, 3e-40], [0, 1, 3]),
        (from_logits, [-1e9, -1e9, -1e9], [1, 1, 1]),
        (from_logits, [0, -1e9, np.finfo(np.float32).min], [1, 0, 0]),
    ],
)
def test_the_ends_of_the_range(sample, values, expected):
    assert_distributed(sample(np.float32(values), 10**5), expected)


def test_too_few_positive_weights_come_first():
    drawn = np.asarray(jaxfix.multinomial(keys(10**4), np.float32([0, 10, 3, 0]), 4, check=False))
    assert (np.sort(drawn[:, :2]) == [1, 2]).all()
    assert (drawn[:, 2:] == -1).all()
    assert_share(drawn[:, 0] == 1, 10 / 13)


def test_a_subnormal_weight_is_drawn_before_a_zero():
    assert_array_equal(jaxfix.multinomial(key(), np.float32([0, 1e-40, 1]), 2), [2, 1])


@pytest.mark.parametrize("weights", [[1, np.nan, 1], [1, -1, 1], [0, 0, 0], [1, np.inf, 1]])
def test_bad_weights_give_no_class(weights):
    assert jaxfix.choice(key(), 3, p=np.float32(weights), check=False) == -1
    with pytest.raises(ValueError, match="choice: the row has"):
        jaxfix.choice(key(), 3, p=np.float32(weights))


def test_a_million_draws_from_a_million_logits_take_megabytes():
    draw = jax.jit(lambda key, logits: jaxfix.categorical(key, logits, shape=(10**6,)))
    logits = np.zeros(10**6, np.float32)
    compiled = draw.lower(key(), logits).compile()
    assert compiled.memory_analysis().temp_size_in_bytes <= 13 * 10**6
    assert_distributed(compiled(key(), logits), np.ones(10**6))


def test_temperature_zero_is_the_argmax():
    assert jaxfix.sample_logits(key(), np.float32([1, 5, 3]), temperature=0) == 1


def test_systematic_resampling_revives_no_particle():
    rng = np.random.default_rng(0)
    logs = np.where(rng.random(10**6) < 0.5, -np.inf, rng.standard_normal(10**6)).astype(np.float32)
    assert np.isfinite(logs[np.asarray(jaxfix.resample(key(), logs, log=True))]).all()
