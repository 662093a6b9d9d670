"""The promised probability bound, from the reference's integer masses. Nothing here is random."""

import math
from fractions import Fraction

import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

from tests.helpers import DATA, FLOATS, random_rows, softmax
from tests.reference import sampling
from tests.reference.elementary import LOG2E, exp2_near_zero, exponential

F16, BF16, F32, F64 = FLOATS
RELATIVE, ABSOLUTE = Fraction(1, 2**17), Fraction(1, 2**40)


def drawn_probabilities(ends):
    """Word w gives the point w * total >> 64, so ceil(end * 2^64 / total) words fall below end."""
    total = int(ends[-1])
    words = [-(-(end << 64) // total) for end in [0, *ends.tolist()]]
    return [Fraction(int(count), 2**64) for count in np.diff(np.array(words, object))]


def true_probabilities(row, log, temperature):
    values = row.astype(np.float64).tolist()
    if log:
        with mpmath.workprec(120):
            top = mpmath.mpf(max(values))
            depths = [max((x - top) / temperature, -200) for x in values]
            values = [int(mpmath.ldexp(mpmath.exp(depth), 200)) for depth in depths]
    values = list(map(Fraction, values))
    total = sum(values)
    return [value / total for value in values]


def assert_within_bound(row, log, temperature=1.0):
    temperature = float(np.float32(temperature))
    drawn = drawn_probabilities(sampling.class_ends(row, log, temperature))
    assert sum(drawn) == 1
    for i, (q, p) in enumerate(zip(drawn, true_probabilities(row, log, temperature), strict=True)):
        assert abs(q - p) <= RELATIVE * p + ABSOLUTE, (i, row[i], float(q), float(p))
        assert p > 0 or q == 0


def weight_rows(dtype, classes):
    rng, info = np.random.default_rng(classes), jnp.finfo(dtype)
    patterns = np.frombuffer(rng.bytes(classes * dtype.itemsize), dtype)
    with np.errstate(invalid="ignore"):
        patterns = abs(np.where(np.isfinite(patterns), patterns, dtype.type(1)))
    steps = np.append(1, rng.integers(0, 9, classes - 1))
    # Beside a 1, each of these rounds by half a unit of mass, all in the same direction.
    halves = [np.append(1, np.full(classes - 1, share * 2.0**-41)) for share in (0.499, 0.501)]
    rows = [
        float(info.smallest_subnormal) * steps,
        float(info.max) / np.maximum(steps, 1),
        2.0 ** rng.uniform(-50, 0, classes) * 2**14,
        *(half * 2**15 for half in halves),
    ]
    return [patterns, random_rows(0, (classes,), dtype), *(row.astype(dtype) for row in rows)]


def logit_rows(dtype, classes):
    rng, largest = np.random.default_rng(classes), float(jnp.finfo(dtype).max)
    rows = [
        np.linspace(-32, 0, classes),
        rng.uniform(970, 1000, classes),
        np.append(0, np.full(classes - 1, -29.1)),
        np.full(classes, -largest),
        rng.choice([-largest, 0, largest], classes),
    ]
    return [random_rows(0, (classes,), dtype, log=True), *(row.astype(dtype) for row in rows)]


@pytest.mark.parametrize("classes", [3, 1100])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("log", [False, True])
def test_each_class_is_within_the_bound(log, dtype, classes):
    for row in (logit_rows if log else weight_rows)(dtype, classes):
        assert_within_bound(row, log)


@pytest.mark.parametrize("temperature", [1e-42, 1e-30, 0.013, 0.7, 3.0, 1e30, 1e37])
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_the_bound_holds_at_any_temperature(dtype, temperature):
    depths = np.random.default_rng(0).uniform(-25, 5, 600)
    assert_within_bound((depths * temperature).astype(dtype), True, temperature)


def assert_long_row_within_bound(row, log):
    """In float64, whose own error is 10^-10 of the bound."""
    ends = sampling.class_ends(row, log)
    drawn = np.diff(ends, prepend=np.uint64(0)) / float(ends[-1])
    true = softmax(row) if log else row / row.sum(dtype=np.float64)
    assert (abs(drawn - true) + 2.0**-64 <= float(RELATIVE) * true + float(ABSOLUTE)).all()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_real_logits_are_within_the_bound(dtype):
    for row in np.load(DATA / "gpt2_logits.npy"):
        assert_long_row_within_bound(row.astype(dtype), True)


TAILS = 0.499 * 2.0**-41, 0.501 * 2.0**-41, 5e-8, 0.7


@pytest.mark.parametrize(
    ("tail", "classes"),
    [
        *((tail, 2**21) for tail in TAILS),
        *(pytest.param(tail, 2**26, marks=pytest.mark.exhaustive) for tail in TAILS),
        (0.9, 2**22 + 2**20),  # The total passes 63 bits, and is shifted.
    ],
)
def test_rounding_does_not_pile_up_over_a_long_tail(tail, classes):
    row = np.full(classes, tail, F32)
    row[0] = 1
    assert_long_row_within_bound(row, False)
    assert_long_row_within_bound(np.log(row), True)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("temperature", [0.01, 1.0, 50.0])
def test_a_logit_64_below_the_maximum_has_no_mass(dtype, temperature):
    """Also where a whole tile lies below, or its best class lies only halfway down."""
    depths = np.random.default_rng(0).uniform(64.5, 90, 4 * sampling.TILE)
    depths[[0, sampling.TILE, 2 * sampling.TILE]] = 0, 20, 40
    row = (-depths * temperature).astype(dtype)
    row[-3:] = jnp.finfo(dtype).min, -np.inf, -6e4
    masses = np.diff(sampling.class_ends(row, True, temperature), prepend=np.uint64(0))
    assert not masses[depths > 64].any()
    assert masses[sampling.TILE] > 0


def test_the_rates_of_the_race_are_within_the_bound():
    """Rates within e of their weights give every draw, over the classes left, odds within 2e."""
    depths = np.linspace(-1024, 0, 4001)
    exponents = np.rint(depths * LOG2E)
    fractions = exp2_near_zero(np.float32(depths * LOG2E - exponents))
    for depth, exponent, fraction in zip(depths, exponents, fractions, strict=True):
        rate = mpmath.ldexp(float(fraction), int(exponent))
        assert abs(rate / mpmath.exp(depth) - 1) < 2.0**-20


def test_the_times_of_the_race_are_exponential_into_both_tails():
    words = {int(2 ** (i / 16)) for i in range(1024)}
    words = sorted({0, *words, *(2**64 - word for word in words)})
    with mpmath.workprec(120):
        for word, time in zip(words, exponential(np.array(words, np.uint64)), strict=True):
            exact = -mpmath.log(1 - (mpmath.mpf(word) + 0.5) / 2**64)
            assert math.isclose(time, exact, rel_tol=2.0**-40)
