"""Times workloads. A form that fails is recorded as an error, and the run goes on."""

import datetime
import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import clocks, libraries, machine, operands
from benchmarks.clocks import Call, Timing
from benchmarks.programs import Programs
from benchmarks.results import OURS, Result, Run
from benchmarks.workload import SCRATCH_ALLOWANCE, Form, Job, Target, Workload
from jaxfix import _backend

COPY_ELEMENTS = {"cpu": 2**20, "gpu": 2**26}  # The size of the elementwise workloads.
SCAN_STEPS = {"cpu": 8, "gpu": 64}
FEW_SCAN_STEPS = 8
SLOW_STEP_SECONDS = 4e-4  # From here, a few steps are enough to hide the loop's start.
# Workloads: enough to fill the threads, few to lose if the run is cut, and whole groups of a clock.
COMPILED_AT_ONCE = 32


@dataclass(frozen=True)
class _Entrant:
    """A form that has run once and is ready to be timed."""

    result: Result
    library: str
    form: Form
    call: Call
    scratch_bytes: int | None


class Runner:
    """Times the loops of `workloads` when it is made; `results` times the calls into `run`."""

    def __init__(self, workloads: Sequence[Workload], device: str, peers: str) -> None:
        self._workloads = workloads
        self._device = device
        self._libraries = libraries.load(device, peers)
        copy = _copy_workload(COPY_ELEMENTS[device])
        self._programs = Programs()
        looped = [workload for workload in workloads if workload.in_scan]
        self._compile([copy, *looped])

        self._results = {workload.id: _blank_result(workload) for workload in (copy, *workloads)}
        # Before the profiler attaches: from then on, every launch costs the host more.
        self._time_in_scans(looped)

        self._clock = clocks.for_device(device)
        self._time([copy])
        copied = self._results[copy.id]
        if copied.errors:
            raise RuntimeError(f"a plain copy cannot be timed: {copied.errors}")
        self.run = Run(
            device=device,
            hardware=machine.hardware(device),
            build=_backend.describe(),
            date=datetime.date.today().isoformat(),
            versions=machine.versions(self._libraries),
            method=self._clock.method,
            copy_bytes_per_us=self._bytes_moved(copy) / copied.us[OURS],
            scan_steps=SCAN_STEPS[device],
        )

    def results(self) -> Iterator[Result]:
        at_once = self._clock.workloads_at_once
        for first in range(0, len(self._workloads), at_once):
            if first % COMPILED_AT_ONCE == 0:
                self._compile(self._workloads[first : first + COMPILED_AT_ONCE])
            group = self._workloads[first : first + at_once]
            self._time(group)
            for workload in group:
                result = self._results[workload.id]
                if OURS in result.us:
                    result.floor_us = self._bytes_moved(workload) / self.run.copy_bytes_per_us
                result.target, result.target_us = self._resolve(workload.target, result)
                self.run.results.append(result)
                yield result

    def _compile(self, workloads: Sequence[Workload]) -> None:
        self._programs.compile_calls(
            (workload.job, form)
            for workload in workloads
            for form, _ in self._forms(workload.job)
            if form.is_jitted
        )

    def _forms(self, job: Job) -> Iterator[tuple[Form, libraries.Library]]:
        for form in job.forms_on(self._device):
            if library := self._libraries.get(libraries.package_of(form.module)):
                yield form, library

    def _time(self, group: Sequence[Workload]) -> None:
        entrants = [entrant for workload in group for entrant in self._warm_up(workload)]
        if not entrants:
            return
        try:
            timings = self._clock.measure([entrant.call for entrant in entrants])
        except Exception as error:
            if len(group) > 1:
                for workload in group:
                    self._time([workload])
            else:
                for entrant in entrants:
                    entrant.result.errors[entrant.library] = summary(error)
            return
        for entrant, timing in zip(entrants, timings, strict=True):
            _keep_if_fastest(entrant, timing)

    def _warm_up(self, workload: Workload, *, jitted_only: bool = False) -> list[_Entrant]:
        job, result = workload.job, self._results[workload.id]
        entrants = []
        with _recording_errors(result, OURS), jax.enable_x64(job.needs_x64):
            arrays = self._programs.make_operands(job)
            for form, library in self._forms(job):
                if jitted_only and not form.is_jitted:
                    continue
                with _recording_errors(result, library.name):
                    call, scratch_bytes = self._bind(workload, form, library, arrays)
                    output = call()
                    if library.name == OURS and job.keys and (job.operands or job.prepared):
                        require_valid_draws(output)
                    entrants.append(_Entrant(result, library.name, form, call, scratch_bytes))
        return entrants

    def _bind(
        self, workload: Workload, form: Form, library: libraries.Library, arrays: list[jax.Array]
    ) -> tuple[Call, int | None]:
        """Return the form as a call of no arguments, and its scratch bytes where XLA knows them."""
        job = workload.job
        if form.is_jitted:
            program = self._programs.call(job, form)
            memory: Any = program.memory_analysis()
            return jax_call(program, arrays, job.needs_x64, job.carried), memory.temp_size_in_bytes

        module = importlib.import_module(form.module)
        shared = [library.share(array) for array in (arrays[1:] if job.keys else arrays)]
        return lambda: library.wait(form.function(module, *shared)), None

    def _time_in_scans(self, workloads: Sequence[Workload]) -> None:
        loops = [(workload, *loop) for workload in workloads for loop in self._loops(workload)]
        self._programs.compile_scans((w.job, form, steps) for w, _, form, steps in loops)
        clock = clocks.WallClock(budget_seconds=0.02)
        for workload, library, form, steps in loops:
            job, result = workload.job, self._results[workload.id]
            with _recording_errors(result, library):
                arrays = self._programs.make_operands(job)
                program = self._programs.scan(job, form, steps)
                call = jax_call(program, arrays, job.needs_x64, job.carried)
                call()
                (timing,) = clock.measure([call])
                result.scan_step_us[library] = timing.us / steps

    def _loops(self, workload: Workload) -> Iterator[tuple[str, Form, int]]:
        """For jaxfix and JAX, the form that is fastest by the wall, and the steps to give it."""
        trials: dict[str, list[tuple[float, Form]]] = {}
        for entrant in self._warm_up(workload, jitted_only=True):
            with _recording_errors(entrant.result, entrant.library):
                seconds = min(clocks.wall_seconds(entrant.call) for _ in range(3))
                trials.setdefault(entrant.library, []).append((seconds, entrant.form))
        for library, timed in trials.items():
            seconds, form = min(timed, key=lambda trial: trial[0])
            slow = library != OURS and seconds > SLOW_STEP_SECONDS
            yield library, form, FEW_SCAN_STEPS if slow else SCAN_STEPS[self._device]

    def _bytes_moved(self, workload: Workload) -> int:
        """The least traffic that does the job: each operand read once, each output written once."""
        ours = next(form for form in workload.job.forms if form.module == OURS)
        outputs = jax.tree.leaves(self._programs.call(workload.job, ours).out_info)
        del outputs[len(outputs) - workload.job.carried :]
        written = sum(output.size * output.dtype.itemsize for output in outputs)
        return int(written) + sum(operand.nbytes for operand in workload.job.operands)

    def _resolve(self, target: Target, result: Result) -> tuple[str | None, float | None]:
        """Return the target that applies to this hardware, in words and as a time."""
        timed_as_targets_are = isinstance(self._clock, clocks.KernelClock)
        if target.h100_us and timed_as_targets_are and "H100 80GB" in self.run.hardware:
            return f"{target.h100_us:g} us", target.h100_us
        if target.copies:
            return (
                f"{target.copies:g}x the floor",
                result.floor_us and target.copies * result.floor_us,
            )
        if target.multiple:
            factor, other = target.multiple
            other_us = self._results[other].us.get(OURS)
            return f"{factor:g}x the time of {other}", other_us and factor * other_us
        if target.leads:
            words = " and ".join(f"{lead:g}x over {peer}" for peer, lead in target.leads)
            times = [result.us[peer] / lead for peer, lead in target.leads if peer in result.us]
            return words, min(times) if len(times) == len(target.leads) else None
        if target.lead:
            rival_us = result.us.get(result.best_peer or "")
            return f"{target.lead:g}x", rival_us and rival_us / target.lead
        return None, None


def _copy_workload(elements: int) -> Workload:
    # Negation moves the same bytes as a copy, and XLA cannot drop it.
    form = Form(OURS, "negative", jnp.negative)
    return Workload("copy", Job("copy", (operands.uniform((elements,), 0, 1),), (form,)))


def _blank_result(workload: Workload) -> Result:
    limit = workload.job.scratch_limit
    limit = None if limit is None else limit + SCRATCH_ALLOWANCE
    return Result(workload.id, workload.job.description, scratch_limit=limit)


def jax_call(
    program: jax.stages.Compiled, arrays: list[jax.Array], x64: bool, carried: int = 0
) -> Call:
    """The last `carried` arrays are donated, and taken from each call's results for the next."""
    split = len(arrays) - carried
    own = [*arrays[:split], *map(jnp.copy, arrays[split:])]

    def call() -> Any:
        results = jax.block_until_ready(program(*own))
        if carried:
            own[split:] = results[1:]
        return results

    return jax.enable_x64(True)(call) if x64 else call


def require_valid_draws(draws: object) -> None:
    # A row that is wrongly taken for invalid costs less, and its time would mean nothing.
    drawn = np.asarray(jax.tree.leaves(draws)[0])
    if (drawn[..., 0] if drawn.ndim > 1 else drawn).min() < 0:  # Later ones may be padding.
        raise ValueError("valid input gave invalid draws")


def _keep_if_fastest(entrant: _Entrant, timing: Timing) -> None:
    result, library = entrant.result, entrant.library
    if timing.us >= result.us.get(library, float("inf")):
        return
    result.us[library] = timing.us
    result.forms[library] = entrant.form.name
    if entrant.scratch_bytes is not None:
        result.scratch_bytes[library] = entrant.scratch_bytes
    if library == OURS:
        result.kernels = [asdict(kernel) for kernel in timing.kernels]


@contextmanager
def _recording_errors(result: Result, library: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        result.errors[library] = summary(error)
        # At once, as a fault on a GPU fails every later call and may end the run.
        print(f"{result.id}: {library} failed: {summary(error)}", file=sys.stderr, flush=True)


def summary(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
