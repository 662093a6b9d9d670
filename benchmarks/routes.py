"""Forbid each route in turn on the workloads that take it, and print what it is worth."""

import importlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import NamedTuple

from benchmarks import clocks, machine, options, report, suite
from benchmarks.clocks import Call
from benchmarks.programs import Programs
from benchmarks.results import OURS
from benchmarks.runner import jax_call
from benchmarks.workload import Form, Workload
from jaxfix import _backend

EARNS_ITS_PLACE = 1.3
WORKLOADS_AT_ONCE = {"cpu": 1, "gpu": 72}  # A profiler session is slow to open.


@dataclass(frozen=True)
class Trial:
    """A workload's time with a route and without it. If no other is possible, it is not timed."""

    route: str
    workload: str
    instead: frozenset[str] = frozenset()
    us_with: float = 0
    us_without: float = 0

    @property
    def ratio(self) -> float:
        return self.us_without / self.us_with


class _Variant(NamedTuple):
    workload: str
    forbidden: str | None
    taken: frozenset[str]
    call: Call


class Survey:
    """Runs workloads under overruled plans. `offered` grows to every route that they came upon."""

    def __init__(self, kernels: ModuleType, programs: Programs, clock: clocks.Clock) -> None:
        self._kernels, self._programs, self._clock = kernels, programs, clock
        self.offered: set[str] = set()

    def trials(self, workloads: Sequence[Workload]) -> Iterator[Trial]:
        timed: list[_Variant] = []
        for workload in workloads:
            planned, *others = self._variants(workload)
            replaced = [other for other in others if other.forbidden not in other.taken]
            for route in sorted(planned.taken - {other.forbidden for other in replaced}):
                yield Trial(route, workload.id)
            timed += [planned, *replaced] if replaced else []
        calls, owners = [v.call for v in timed], [str(v.forbidden) for v in timed]
        timings = self._clock.measure(calls, owners) if timed else []
        self._kernels.override_plans()
        for variant, timing in zip(timed, timings, strict=True):
            if variant.forbidden is None:
                planned, us_with = variant, timing.us
            else:
                instead = variant.taken - planned.taken
                yield Trial(variant.forbidden, variant.workload, instead, us_with, timing.us)

    def _variants(self, workload: Workload) -> Iterator[_Variant]:
        """The workload as planned, and then without each route that it took."""
        job = workload.job
        program = self._programs.call(job, our_form(workload))
        call = jax_call(program, self._programs.make_operands(job), job.needs_x64, job.carried)

        def variant(forbidden: str | None) -> _Variant:
            overruled = partial(self._run, call, [forbidden] if forbidden else [])
            overruled()
            self.offered |= self._kernels.routes_offered()
            taken = frozenset(self._kernels.routes_taken())
            return _Variant(workload.id, forbidden, taken, overruled)

        planned = variant(None)
        yield planned
        yield from map(variant, sorted(planned.taken))

    def _run(self, call: Call, forbidden: list[str], count: int = 1) -> None:
        self._kernels.override_plans([], forbidden)
        call(count)


def our_form(workload: Workload) -> Form:
    return next(form for form in workload.job.forms if form.module == OURS)


def summary(routes: Iterable[str], trials: Sequence[Trial]) -> str:
    rows = []
    for route in sorted(routes):
        own = [trial for trial in trials if trial.route == route]
        needed = [trial.workload for trial in own if not trial.instead]
        if best := max((t for t in own if t.instead), key=lambda t: t.ratio, default=None):
            earns = best.ratio >= EARNS_ITS_PLACE or needed
            ratio = f"{best.ratio:.2f}" if earns else f"**{best.ratio:.2f}**"
            gain = [ratio, best.workload, ", ".join(sorted(best.instead))]
        else:
            gain = ["-", "-" if own else "**none takes it**", "-"]
        more = f" and {len(needed) - 1} more" if len(needed) > 1 else ""
        rows.append([route, *gain, needed[0] + more if needed else "-"])
    return report.table(["Route", "Best ratio", "Workload", "Instead", "The only route for"], rows)


def details(trials: Sequence[Trial], device: str) -> str:
    rows = [
        [
            trial.route,
            trial.workload,
            ", ".join(sorted(trial.instead)),
            report.duration(trial.us_with, device),
            report.duration(trial.us_without, device),
            f"{trial.ratio:.2f}",
        ]
        for trial in sorted((t for t in trials if t.instead), key=lambda t: (t.route, -t.ratio))
    ]
    return report.table(["Route", "Workload", "Instead", "With", "Without", "Ratio"], rows)


def main() -> int:
    start = time.perf_counter()
    # A CUDA graph would replay the route that it was captured with.
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_enable_command_buffer="
    chosen = options.parse("python -m benchmarks.routes", __doc__, ["none"])
    device = chosen.device
    workloads = options.select(suite.workloads(device), chosen.only)
    programs = Programs()
    programs.compile_calls((workload.job, our_form(workload)) for workload in workloads)
    module = "_cuda" if device == "gpu" else f"_cpu_{_backend.instruction_set}"
    clock = clocks.for_device(device)
    survey = Survey(importlib.import_module(f"jaxfix.{module}"), programs, clock)

    path = chosen.out / f"routes-{device}.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    trials: list[Trial] = []
    for first in range(0, len(workloads), WORKLOADS_AT_ONCE[device]):
        trials += survey.trials(workloads[first : first + WORKLOADS_AT_ONCE[device]])
        overview = "\n\n".join(
            [
                f"# Routes on {machine.hardware(device)}",
                "A ratio is a workload's time without the route over its time with it. A route in "
                f"bold is not needed by these workloads, and wins under {EARNS_ITS_PLACE}x.",
                summary(survey.offered, trials),
            ]
        )
        unit = f"Times are in {report.UNIT[device]}: {clock.method}."
        path.write_text(f"{overview}\n\n## Every trial\n\n{unit}\n\n{details(trials, device)}\n")
    print(overview)
    print(f"Wrote {path}, with every trial, in {time.perf_counter() - start:.0f} s.")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
