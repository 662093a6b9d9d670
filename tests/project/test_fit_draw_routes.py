"""The fit must recover the estimates that made up its times."""

import re
from pathlib import Path

import numpy as np
import pytest
from jaxfix._host import plans

from tools import fit_draw_routes as fit

H100 = plans.known_devices()["H100"]
CUDA = Path(__file__).parents[2] / "cuda"


def _tuned(family):
    """The groups of four numbers in a tuning table."""
    table = (CUDA / family / "tuning.h").read_text().split("inline constexpr ByDeviceClass")[1]
    groups = re.findall(r"\{((?:[\d.]+, ){3}[\d.]+)\}", table)
    return [np.array(group.split(", "), float) for group in groups]


DRAWS = dict(zip(fit.DRAW_ROUTES, _tuned("draw"), strict=True))
(RACE,) = _tuned("distinct")


def _route(shape, **overrides):
    plan = plans.multinomial if shape.replacement else plans.multinomial_distinct
    device = H100.overridden(**overrides)
    return plan(device, rows=shape.rows, classes=shape.classes, draws=shape.draws).split()[1]


def _sample(shape, noise):
    """Times as the tuning tables estimate them, for the routes that an H100 can take."""
    sample = fit.Sample(shape, H100.multiprocessors, {}, _route(shape))
    if shape.replacement:
        for route, time in DRAWS.items():
            if _route(shape, forced=[f"draw.{route}"]) == f"draw.{route}":
                sample.times[f"draw.{route}"] = time @ fit.draw_terms(sample, route) * noise()
    else:
        block = _route(shape, forbidden=["distinct.grid"])
        sample.times[block] = (25_000 + RACE @ fit.race_terms(sample)) * noise()
        sample.times["distinct.grid"] = 25_000 * noise()
    return sample


@pytest.fixture(scope="module")
def exact():
    return [_sample(shape, lambda: 1) for shape in fit.shapes()]


def test_the_tools_estimates_are_those_of_the_plans(exact):
    assert [fit.choice(sample, DRAWS, RACE) for sample in exact] == [s.planned for s in exact]


def test_exact_times_give_the_tables_back(exact):
    for route, fitted in fit.fit_draws(exact).items():
        np.testing.assert_allclose(fitted, DRAWS[route], rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(fit.fit_race(exact), RACE, rtol=1e-6)


def test_noisy_times_still_choose_well(exact):
    random = np.random.default_rng(0)
    noisy = [_sample(shape, lambda: random.lognormal(sigma=0.05)) for shape in fit.shapes()]
    draws, race = fit.fit_draws(noisy), fit.fit_race(noisy)
    for sample in exact:
        assert sample.times[fit.choice(sample, draws, race)] <= 1.1 * min(sample.times.values())


def test_too_few_shapes_are_refused(exact):
    with pytest.raises(ValueError, match="too few different shapes"):
        fit.fit_draws([sample for sample in exact if sample.shape.rows == 1])


def test_saved_times_are_fitted_with_no_gpu(exact, tmp_path, capsys):
    fit.save(exact, tmp_path / "times.json")
    fit.main(["--load", str(tmp_path / "times.json")])
    printed = capsys.readouterr().out
    (race,) = re.findall(r"/\*block=\*/\{(.*)\},", printed)
    np.testing.assert_allclose(np.array(race.split(", "), float), RACE, rtol=0.005)
    assert printed.count("mean 1.000, worst 1.00") == 4
