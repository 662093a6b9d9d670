"""Refits the estimated times by which CUDA plans choose a route, and prints them.

They are in cuda/draw/tuning.h and cuda/distinct/tuning.h. Each route is forced over a grid of
shapes, and timed as the benchmarks time it, which needs a GPU and PyTorch.
Run: python -m tools.fit_draw_routes [--save FILE | --load FILE]
"""

import argparse
import importlib
import itertools
import json
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxfix._host import plans
from scipy.optimize import nnls

import jaxfix
from benchmarks.clocks import Clock, KernelClock

DRAW_ROUTES = ("tiles", "shared_runs", "stored_runs", "stored_classes")
MOST_WEIGHTS, MOST_DRAWS = 1 << 26, 1 << 22
# A route slower than the best by more than this is never taken, and its time would skew the fit.
CONTENDS = 3.0


class Shape(NamedTuple):
    replacement: bool
    rows: int
    classes: int
    draws: int


@dataclass(frozen=True)
class Sample:
    """One shape's nanoseconds by each route that can take it, and the route that its plan takes."""

    shape: Shape
    multiprocessors: int
    times: dict[str, float]
    planned: str


def shapes() -> list[Shape]:
    """Rows too long for the routes that are chosen by rule."""
    with_replacement = itertools.product(
        [True], [1, 16, 128, 1024], [20_000, 65_536, 262_144], [4, 48, 512, 4096, 32_768, 262_144]
    )
    without = itertools.product(
        [False], [1, 32, 96], [8192, 12_000, 16_384], [16, 1024, 3000, 7000]
    )
    return [
        shape
        for shape in map(Shape._make, [*with_replacement, *without])
        if shape.rows * shape.classes <= MOST_WEIGHTS and shape.rows * shape.draws <= MOST_DRAWS
    ]


def measure(
    grid: Sequence[Shape], kernels: ModuleType, clock: Clock, multiprocessors: int
) -> list[Sample]:
    """Times every shape by every route. `kernels` is the module whose plans are overruled."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        programs = dict(zip(grid, pool.map(_compile, grid), strict=True))
    key = jax.random.key(0)
    sizes = {(shape.rows, shape.classes) for shape in grid}
    values = np.random.default_rng(0).random(max(map(np.prod, sizes)), np.float32)
    weights = {size: jax.device_put(values[: np.prod(size)].reshape(size)) for size in sizes}

    def run(shape: Shape, forced: Sequence[str] = ()) -> str:
        kernels.override_plans(list(forced), [])
        programs[shape](key, weights[shape.rows, shape.classes]).block_until_ready()
        (taken,) = kernels.routes_taken()
        return taken

    calls: dict[tuple[Shape, str], Callable[[], str]] = {}
    for shape in grid:
        if shape.replacement:
            tries = [partial(run, shape, [f"draw.{route}"]) for route in DRAW_ROUTES]
        else:
            tries = [partial(run, shape, [f"distinct.{route}"]) for route in ("block", "grid")]
        # Forcing an impossible route takes another, and is noted as that one.
        calls |= {(shape, call()): call for call in tries}
    times: dict[Shape, dict[str, float]] = {shape: {} for shape in grid}
    for (shape, route), timing in zip(calls, clock.measure(list(calls.values())), strict=True):
        times[shape][route] = 1000 * timing.us
    return [Sample(shape, multiprocessors, times[shape], run(shape)) for shape in grid]


def _compile(shape: Shape) -> Any:
    draw = partial(
        jaxfix.multinomial, num_samples=shape.draws, replacement=shape.replacement, check=False
    )
    weights = jax.ShapeDtypeStruct((shape.rows, shape.classes), np.float32)
    return jax.jit(draw).lower(jax.eval_shape(jax.random.key, 0), weights).compile()


def draw_terms(sample: Sample, route: str) -> list[float]:
    """What the fields of a RouteTime multiply, in their order."""
    _, rows, classes, draws = sample.shape
    if route == "shared_runs":
        rows = -(-rows // sample.multiprocessors)
    return [1, rows, rows * classes, rows * draws]


def race_terms(sample: Sample) -> list[float]:
    """The same for a BlockRaceTime, which estimates a block's time less the grid's."""
    _, rows, classes, draws = sample.shape
    idle = 1 - rows / sample.multiprocessors
    candidates = min(classes, draws + draws // 2)
    # Whether the grid partitions does not depend on the device.
    device = plans.known_devices()["H100"].overridden(forced=["distinct.grid"])
    plan = plans.multinomial_distinct(device, rows=rows, classes=classes, draws=draws)
    partitions = "move_entries" in plan
    return [idle * classes, idle * candidates, -(not partitions), -partitions]


def least_squares(equations: Iterable[tuple[list[float], float, float]]) -> np.ndarray:
    """The nonnegative x with terms @ x nearest to each value, in units of its scale."""
    rows = np.array([np.divide([*terms, value], scale) for terms, value, scale in equations])
    if len(rows) == 0 or np.linalg.matrix_rank(_unit_columns(rows[:, :-1])[0]) < rows.shape[1] - 1:
        raise ValueError("too few different shapes to fit a route's time")
    columns, lengths = _unit_columns(rows[:, :-1])
    return nnls(columns, rows[:, -1])[0] / lengths


def _unit_columns(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.linalg.norm(matrix, axis=0)
    return matrix / np.where(lengths > 0, lengths, 1), lengths


def fit_draws(samples: Sequence[Sample]) -> dict[str, np.ndarray]:
    return {
        route: least_squares(
            (draw_terms(sample, route), time, time)
            for sample in samples
            if (time := sample.times.get(f"draw.{route}", np.inf))
            <= CONTENDS * min(sample.times.values())
        )
        for route in DRAW_ROUTES
    }


def fit_race(samples: Sequence[Sample]) -> np.ndarray:
    return least_squares(
        (race_terms(sample), time - sample.times["distinct.grid"], time)
        for sample in samples
        if (time := sample.times.get("distinct.block"))
    )


def choice(sample: Sample, draws: dict[str, np.ndarray], race: np.ndarray) -> str:
    """The route that these estimates would take."""
    if sample.shape.replacement:
        possible = [route for route in DRAW_ROUTES if f"draw.{route}" in sample.times]
        return "draw." + min(possible, key=lambda route: draws[route] @ draw_terms(sample, route))
    in_block = "distinct.block" in sample.times and race @ race_terms(sample) <= 0
    return "distinct.block" if in_block else "distinct.grid"


def report(samples: Sequence[Sample]) -> str:
    draws, race = fit_draws(samples), fit_race(samples)
    lines = ["cuda/draw/tuning.h:", *(_field(route, draws[route]) for route in DRAW_ROUTES)]
    lines += ["cuda/distinct/tuning.h:", _field("block", race)]
    for op, replacement in (("With replacement", True), ("Without", False)):
        own = [s for s in samples if s.shape.replacement == replacement and s.planned in s.times]
        lines.append(f"{op}, the chosen route's time over the best, in {len(own)} shapes:")
        lines.append(_regret("as built", own, [sample.planned for sample in own]))
        lines.append(_regret("refitted", own, [choice(sample, draws, race) for sample in own]))
    return "\n".join(lines)


def _field(name: str, values: np.ndarray) -> str:
    numbers = (np.format_float_positional(value, 3, fractional=False, trim="-") for value in values)
    return f"    /*{name}=*/{{{', '.join(numbers)}}},"


def _regret(label: str, samples: Sequence[Sample], routes: Sequence[str]) -> str:
    ratios = [
        s.times[route] / min(s.times.values()) for s, route in zip(samples, routes, strict=True)
    ]
    worst = int(np.argmax(ratios))
    _, rows, classes, draws = samples[worst].shape
    return (
        f"    {label}: mean {np.mean(ratios):.3f}, worst {ratios[worst]:.2f} "
        f"({routes[worst]}, rows={rows} classes={classes} draws={draws})"
    )


def save(samples: Sequence[Sample], path: Path) -> None:
    path.write_text(json.dumps([asdict(sample) for sample in samples]))


def load(path: Path) -> list[Sample]:
    return [
        Sample(**item | {"shape": Shape(*item["shape"])}) for item in json.loads(path.read_text())
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--save", type=Path, metavar="FILE", help="also keep the times, as JSON")
    source.add_argument("--load", type=Path, metavar="FILE", help="fit saved times, with no GPU")
    options = parser.parse_args(arguments)
    if options.load:
        return print(report(load(options.load)))
    # A CUDA graph would replay the route that it was captured with.
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_enable_command_buffer="
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if jax.default_backend() != "gpu":
        parser.error("timing the routes needs a GPU; --load fits times that were saved on one")
    kernels = importlib.import_module("jaxfix._cuda")
    samples = measure(shapes(), kernels, KernelClock(), jax.devices()[0].core_count)
    if options.save:
        save(samples, options.save)
    print(report(samples))


if __name__ == "__main__":
    main()
