"""The recipes of the shorter pages, against oracles."""

import functools
import itertools
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import scipy.stats
from jax.sharding import AxisType
from numpy.testing import assert_allclose, assert_array_equal

import jaxfix
from tests.helpers import assert_share, key, keys
from tests.recipes.pages import DOCS, code, run_section


def test_a_survey_includes_units_as_the_page_says():
    sizes = jnp.array([1, 2, 3, 4])
    successive = np.zeros(4)
    for first, second in itertools.permutations(range(4), 2):
        successive[[first, second]] += (first + 1) / 10 * (second + 1) / (9 - first)
    survey_sample = run_section("sampling.md", "Surveys")["survey_sample"]
    for draws, chances in (
        (jaxfix.multinomial(keys(50_000), sizes, 2), successive),
        (jax.vmap(lambda key: survey_sample(key, sizes, 2))(keys(50_000)), [0.2, 0.4, 0.6, 0.8]),
    ):
        assert (draws[:, 0] != draws[:, 1]).all()
        for unit, chance in enumerate(chances):
            assert_share((draws == unit).any(axis=1), chance)


def test_replay_sets_the_priorities_of_filled_slots_alone():
    weights = run_section("tables.md")["table"].weights
    assert_array_equal(np.ceil(weights), (np.arange(1000) < 50) * np.arange(1, 1001))


def test_the_particle_filter_has_the_exact_likelihood_and_slope():
    observations, steps = [0.3, 1.1, 0.7, 2.0], np.arange(1, 5)

    def exact(scale):
        covariance = scale**2 * np.minimum.outer(steps, steps) + np.eye(4)
        return scipy.stats.multivariate_normal.logpdf(observations, cov=covariance)

    names = run_section("sampling.md")
    assert_allclose(names["value"], exact(1), atol=0.02)
    assert_allclose(names["slope"], (exact(1.001) - exact(0.999)) / 0.002, atol=0.04)
    assert names["estimate"](1.0, key(), jnp.array([0, np.inf, 0, 0]))[0] == -np.inf


def test_draws_are_checked_outside_a_shard_map():
    checked = run_section("sharding.md", "Errors on a mesh")["checked_draws"]
    mesh = jax.make_mesh((4,), ("data",), (AxisType.Auto,), devices=jax.devices("cpu"))
    step = functools.partial(jaxfix.multinomial, num_samples=1, check=False)
    assert_array_equal(checked(step, mesh, keys(4), np.eye(4)).ravel(), np.arange(4))
    with pytest.raises(ValueError, match="a row of weights is bad"):
        checked(step, mesh, keys(4), np.diag([1.0, 1, 0, 1]))


def test_jax_goes_wrong_as_the_manual_says():
    """When a new JAX fails this, correct the README and docs/migrating.md."""
    with jax.default_device(jax.devices("cpu")[0]):
        weights = np.random.default_rng(0).standard_normal(10**6, np.float32).clip(0) * 3e-5
        assert (weights[jax.random.choice(key(), 10**6, (10**6,), p=weights)] == 0).any()
        assert not jax.random.categorical(key(), jnp.full(3, -1e9), shape=(100,)).any()
        assert_allclose((jax.random.choice(key(), 10**9, (10**6,)) < 294967296).mean(), 0.343, 0.01)
        assert jax.scipy.stats.poisson.logpmf(10**7, 1e7) in (0, 16)  # 16 in JAX 0.10.2.
        assert_allclose(jax.grad(jax.grad(jax.scipy.special.gammaln))(-9.5), -2.85e12, 0.01)


@pytest.mark.parametrize("x", [-9.5, -20.25, 0.25, 30.0])
def test_the_derivatives_of_gammaln(x):
    function = run_section("special-functions.md")["gammaln"]
    assert_allclose(function(x), float(mpmath.loggamma(x).real), rtol=1e-5)
    for order in range(4):
        function = jax.grad(function)
        assert_allclose(function(x), float(mpmath.psi(order, x)), rtol=2e-7, atol=1e-6)


@pytest.mark.examples
def test_a_user_s_test_file_passes_and_catches_a_wrong_sampler(tmp_path):
    right = code("testing.md")
    (tmp_path / "test_right.py").write_text(right)
    wrong = right.replace("temperature=0.7, top_k=3", "temperature=0.73, top_k=3, check=False")
    (tmp_path / "test_wrong.py").write_text(wrong)
    command = [sys.executable, "-m", "pytest", "-rA", "--rootdir", tmp_path, tmp_path]
    run = subprocess.run(command, cwd=DOCS.parent, capture_output=True, text=True, timeout=300)
    outcomes = re.findall(r"^(PASSED|FAILED|ERROR) .*test_(right|wrong)\.py", run.stdout, re.M)
    assert outcomes == [("PASSED", "right")] * 2 + [("FAILED", "wrong")] * 2, run.stdout
