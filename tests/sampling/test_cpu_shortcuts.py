"""The CPU's estimates in floating point never change a draw or hide a fault."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from tests import routes
from tests.helpers import key, random_rows
from tests.sampling.rows import F32, F64, assert_equals_reference


@pytest.fixture(autouse=True)
def on_the_cpu(x64):
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def assert_short_rows_equal_a_table(function, *operands):
    program, results = jax.jit(function), []
    for route in ("cpu.draw.short_rows", "cpu.draw.table"):
        with routes.overridden(forced=[route, "cpu.resample.lookup"]) as taken:
            results.append(jax.device_get(program(key(), *operands)))
            assert route in taken()
    jax.tree.map(assert_array_equal, *results)


@pytest.mark.parametrize(
    ("dtype", "log", "method"),
    [(F32, False, None), (F64, False, None), (F32, True, "stratified"), (F32, False, "systematic")],
    ids=str,
)
def test_draws_next_to_a_classs_end(dtype, log, method):
    """Sums of equal weights round one way, so they err by about the most that they can."""
    values = np.random.default_rng(0).uniform(1, 2, (500, 1)).repeat(511, axis=1)
    values[:, 0] *= 2

    def sample(key, values):
        if method is None:
            return jaxfix.multinomial(key, values, 301, True)
        return jaxfix.resample(key, values, 301, method=method, log=log)

    assert_short_rows_equal_a_table(sample, values.astype(dtype))


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("classes", [5, 21])
def test_weights_whose_sum_overflows_is_subnormal_or_is_bad(classes, dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    scales = rng.choice([info.max, 1, info.smallest_normal, 4 * info.smallest_subnormal, 0], 999)
    weights = (rng.random((999, classes)) * scales[:, None]).astype(dtype)
    weights[::7, 3] = rng.choice([np.nan, np.inf, -1, -0.0], len(weights[::7]))
    assert_short_rows_equal_a_table(
        lambda key, weights: jaxfix.multinomial(key, weights, 5, True, check=False), weights
    )


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_each_short_row_has_its_own_temperature(dtype):
    rng = np.random.default_rng(0)
    logits = (rng.integers(-3, 3, (999, 18)) * rng.choice([1e-35, 1, 1e35], (999, 1))).astype(dtype)
    logits[::5, 0] = rng.choice([np.nan, np.inf, -np.inf], len(logits[::5]))
    temperatures = rng.choice([0, 1e-35, 0.7, 1, 1e35, np.inf, -1, np.nan], 999).astype(F32)
    assert_short_rows_equal_a_table(
        lambda key, logits, temperature: jaxfix.sample_logits(
            key, logits, temperature=temperature, return_logprob=True, check=False
        ),
        logits,
        temperatures,
    )


def test_a_tile_whose_sum_is_nan_is_bad_only_if_it_holds_one():
    logits = random_rows(0, (4, 1024), log=True)
    logits[:, [1, 65]], logits[:, 129] = np.finfo(F32).max, -np.inf
    assert_equals_reference(logits, 3, True, True)
    logits[np.arange(4), [0, 100, 511, 960]] = np.nan, -np.nan, np.nan, np.nan
    assert_array_equal(jaxfix.sample_logits(key(), logits, check=False), -1)
