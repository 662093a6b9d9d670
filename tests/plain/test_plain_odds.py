"""The kernels' bound on the odds, from the integer masses that other platforms draw from."""

import functools

import jax
import mpmath
import numpy as np
import pytest
from jax.extend.random import threefry_2x32

from jaxfix._plain import floats, race, streams, words
from jaxfix._plain.intervals import Intervals
from jaxfix._plain.masses import Scale, Tiles
from tests.plain.exports import borrow
from tests.reference import sampling
from tests.sampling import test_sampling_odds

pytestmark = pytest.mark.usefixtures("device")


@functools.partial(jax.jit, static_argnums=1)
def ends_of(row, log, temperature):
    x = floats.widened(row)
    scale = Scale(log) if temperature is None else Scale.at(temperature, x.dtype)
    return tuple(word[: x.size] for word in Intervals.of(Tiles.of(scale, x)).ends())


def as_integers(parts):
    return sum(np.asarray(word).astype(object) << 32 * i for i, word in enumerate(parts))


@pytest.fixture(autouse=True)
def plain_masses(monkeypatch, x64):
    def class_ends(row, log, temperature=1.0):
        low, high = ends_of(row, log, None if temperature == 1 else np.float32(temperature))
        return np.uint64(low) | np.uint64(high) << np.uint64(32)

    monkeypatch.setattr(sampling, "class_ends", class_ends)


borrow(
    globals(),
    test_sampling_odds,
    quick=["each_class_is_within_the_bound True-float32-1100"],
    without=[
        "the_bound_holds_at_any_temperature",
        "the_rates_of_the_race_are_within_the_bound",
        "the_times_of_the_race_are_exponential_into_both_tails",
    ],
)


@pytest.mark.exhaustive
@pytest.mark.parametrize("temperature", [1e-30, 0.013, 0.7, 3.0, 1e30, 1e37])
def test_the_bound_holds_at_any_normal_temperature(temperature):
    for dtype in (np.float32, np.float64):
        test_sampling_odds.test_the_bound_holds_at_any_temperature(dtype, temperature)


def test_the_rates_of_the_race():
    logits = np.float32(np.linspace(-1023.9, 0.1, 2001))
    fractions, exponents = map(np.asarray, jax.jit(race.split_exponential)(logits))
    for x, fraction, exponent in zip(logits.tolist(), fractions, exponents, strict=True):
        rate = mpmath.ldexp(float(fraction), int(exponent))
        assert abs(rate / mpmath.exp(x - float(logits[-1])) - 1) < 2.0**-20


def test_the_times_of_the_race():
    """The high word's lowest bit chooses the tail."""
    steps = sorted({0, *(int(2 ** (i / 16)) for i in range(63 * 16))})
    low, high = np.uint32([step % 2**32 for step in steps]), np.uint32([s >> 32 for s in steps])
    tails = (np.float64(steps) + 0.5) / 2.0**64
    for bit, exact in enumerate([-np.log1p(-tails), -np.log(tails)]):
        times = jax.jit(race.exponential)(low, 2 * high + np.uint32(bit))
        np.testing.assert_allclose(times, exact, rtol=2.0**-20)


def test_the_random_words_are_those_of_threefry():
    """So no two indices tie in both words, which a shuffle relies on."""
    seed, counters = np.uint32([0x13198A2E, 0x03707344]), np.arange(1, 201, dtype=np.uint32) ** 4
    found = streams.words_at(tuple(seed), *counters.reshape(2, -1))
    np.testing.assert_array_equal(np.ravel(found), threefry_2x32(seed, counters))


def test_words_carry_like_python_integers():
    rng = np.random.default_rng(0)
    edges = rng.choice([0, 1, 2**16 - 1, 2**16, 2**31, 2**32 - 2, 2**32 - 1], (5, 3000))
    parts = np.uint32(
        np.where(rng.random(edges.shape) < 0.7, edges, rng.integers(2**32, size=edges.shape))
    )
    a, b = tuple(parts[:3]), tuple(parts[3:])
    x, y = as_integers(a), as_integers(b)
    assert (as_integers(jax.jit(words.times)(a, b)) == x * y).all()
    assert (as_integers(jax.jit(words.plus)(a, b)) == (x + y) % 2**96).all()
    assert (as_integers(jax.jit(words.minus)(a, b)) == (x - y) % 2**64).all()
    assert (np.asarray(jax.jit(words.less)(a, b)) == (x < y)).all()
    assert as_integers(jax.jit(words.total)(b)) == y.sum() % 2**64
    assert (as_integers(jax.jit(words.running_sums)(b)) == y.cumsum() % 2**64).all()
