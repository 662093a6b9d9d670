"""The recipes for surveys, replay, gammaln and a user's own tests."""

import itertools
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxfix
from tests.helpers import assert_share, keys
from tests.recipes.pages import DOCS, code, run_section, section


def test_a_survey_includes_units_as_the_table_says():
    sizes = jnp.array([1, 2, 3, 4])
    successive = np.zeros(4)
    for first, second in itertools.permutations(range(4), 2):
        successive[[first, second]] += (first + 1) / 10 * (second + 1) / (9 - first)
    survey_sample = run_section("sampling.md", "Surveys")["survey_sample"]
    samples = {
        "multinomial": (jaxfix.multinomial(keys(50_000), sizes, 2), successive),
        "survey_sample": (
            jax.vmap(lambda key: survey_sample(key, sizes, 2))(keys(50_000)),
            [0.2, 0.4, 0.6, 0.8],
        ),
    }
    for name, (draws, chances) in samples.items():
        row = " | ".join([f"`{name}`", *(f"{chance:.3f}" for chance in chances)])
        assert row in section("sampling.md", "Surveys")
        assert (draws[:, 0] != draws[:, 1]).all()
        for unit, chance in enumerate(chances):
            assert_share((draws == unit).any(axis=1), chance)


def test_replay_sets_the_priorities_of_filled_slots_alone():
    filled = np.arange(1000) < 50
    names = run_section(
        "tables.md",
        "Prioritised replay",
        weights=filled * 1.0,
        keys=keys(5),
        learn=lambda slots, importance: jnp.where(importance <= 1, slots + 1.0, jnp.nan),
    )
    assert_array_equal(names["table"].weights, filled * np.arange(1, 1001))


@pytest.mark.parametrize("x", [-9.5, -20.25, 0.25, 30.0])
def test_the_derivatives_of_gammaln(x):
    function = run_section("special-functions.md", "`gammaln` with right derivatives")["gammaln"]
    assert_allclose(function(x), float(mpmath.loggamma(x).real), rtol=1e-5)
    for order in range(4):
        function = jax.grad(function)
        assert_allclose(function(x), float(mpmath.psi(order, x)), rtol=2e-7, atol=1e-6)


@pytest.mark.examples
def test_a_user_s_test_file_passes_and_catches_a_wrong_sampler(tmp_path):
    right = code("testing.md", "A test file")
    (tmp_path / "test_right.py").write_text(right)
    wrong = right.replace("temperature=0.7, top_k=3", "temperature=0.73, top_k=3, check=False")
    (tmp_path / "test_wrong.py").write_text(wrong)
    command = [sys.executable, "-m", "pytest", "-rA", "--rootdir", tmp_path, tmp_path]
    run = subprocess.run(command, cwd=DOCS.parent, capture_output=True, text=True, timeout=300)
    outcomes = re.findall(r"^(PASSED|FAILED|ERROR) .*test_(right|wrong)\.py", run.stdout, re.M)
    assert outcomes == [("PASSED", "right")] * 2 + [("FAILED", "wrong")] * 2, run.stdout
