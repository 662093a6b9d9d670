"""Hard rows and settings, and the comparison of draws with the reference."""

import jax
import numpy as np
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import DATA, FLOATS, key
from tests.reference import sampling
from tests.reference.streams import Stream

F16, BF16, F32, F64 = FLOATS
METHODS = ["systematic", "stratified", "residual", "multinomial"]
# Temperature, top-k, top-p and min-p.
SETTINGS = [
    (1.0, 0, 1.0, 0.0),
    (0.0, 5, 0.5, 0.1),
    (0.7, 50, 0.9, 0.0),
    (1.0, 0, 0.9, 0.0),
    (1.5, 0, 0.3, 0.05),
    (1.0, 1, 1.0, 0.0),
    (9.0, 700, 1.0, 0.0),
    (30.0, 20000, 0.999, 0.0),
    (1.0, 0, 0.0, 0.0),
    (2.0, 0, 1.0, 1.0),
    (0.8, 0, 1.0, 0.05),
    (1e-42, 9, 0.99, 1e-42),
    (3e38, 0, 0.6, 0.5),
    (np.inf, 3000, 0.7, 0.5),
]


def extreme_rows(dtype, classes, log):
    """Random finite bit patterns; all subnormal; all huge; and mostly absent or masked."""
    rng, info = np.random.default_rng(classes), jax.numpy.finfo(dtype)
    patterns = np.frombuffer(rng.bytes(classes * dtype.itemsize), dtype)
    with np.errstate(invalid="ignore"):
        patterns = np.where(np.isfinite(patterns), patterns, dtype.type(-0.0))
    steps = rng.integers(0, 9, classes)
    sparse = np.where(rng.random(classes) < 0.01, 1.0, -np.inf if log else 0)
    sparse[-1] = 3
    masked = np.where(steps > 1, float(info.min), -300.0 * steps * rng.integers(0, 6, classes))
    rows = [float(info.smallest_subnormal) * steps, float(info.max) / (1 + steps // 4), sparse]
    rows = [row.astype(dtype) for row in ([*rows, masked] if log else rows)]
    return np.stack([patterns if log else abs(patterns), *rows])


def logit_shapes(classes, dtype):
    rng = np.random.default_rng(classes)
    normal = rng.standard_normal(classes)
    real = np.resize(np.load(DATA / "gpt2_logits.npy")[classes % 8], classes)
    rows = [3 * normal, 1e-3 * normal, np.zeros(classes), np.round(normal), np.sort(normal), real]
    return np.concatenate([np.stack(rows).astype(dtype), extreme_rows(dtype, classes, True)])


def draw(values, draws, replace, log):
    if log:
        shape = (draws, *values.shape[:-1])
        drawn = jaxfix.categorical(key(), values, shape=shape, replace=replace, check=False)
        return np.moveaxis(np.asarray(drawn), 0, -1)
    return np.asarray(jaxfix.multinomial(key(), values, draws, replace, check=False))


def some_rows(count):
    return sorted({*range(min(count, 3)), count // 2, count - 1})


def expected_draws(stream, row, draws, replace, log):
    if replace:
        return sampling.with_replacement(stream, sampling.class_ends(row, log), draws)
    return sampling.without_replacement(stream, row, draws, log)


def assert_equals_reference(values, draws, replace, log):
    drawn = draw(values, draws, replace, log)
    for row in some_rows(len(values)):
        expected = expected_draws(Stream(key(), row), values[row], draws, replace, log)
        assert_array_equal(drawn[row], expected, f"row {row}")
