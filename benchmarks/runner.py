"""Times workloads. A form that fails is recorded as an error, and the run goes on."""

import datetime
import importlib
import time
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


@dataclass(frozen=True)
class _Entrant:
    """A form that has run once and is ready to be timed."""

    result: Result
    library: str
    form: Form
    call: Call
    scratch_bytes: int | None


class Runner:
    """Compiles `workloads` when it is made; `results` then times them and fills in `run`."""

    def __init__(self, workloads: Sequence[Workload], device: str, peers: str) -> None:
        self._workloads = workloads
        self._libraries = libraries.load(device, peers)
        copy = _copy_workload(COPY_ELEMENTS[device])
        start = time.perf_counter()
        self._programs = Programs([copy, *workloads], list(self._libraries), device)
        print(f"Compiling took {time.perf_counter() - start:.0f} s", flush=True)

        self._results = {workload.id: _blank_result(workload) for workload in (copy, *workloads)}
        # Before the profiler attaches: from then on, every launch costs the host more.
        for workload in workloads:
            if workload.in_scan:
                self._time_in_scan(workload)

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
            scan_steps=self._programs.scan_steps,
        )

    def results(self) -> Iterator[Result]:
        at_once = self._clock.workloads_at_once
        for first in range(0, len(self._workloads), at_once):
            group = self._workloads[first : first + at_once]
            self._time(group)
            for workload in group:
                result = self._results[workload.id]
                if OURS in result.us:
                    result.floor_us = self._bytes_moved(workload) / self.run.copy_bytes_per_us
                result.target, result.target_us = self._resolve(workload.target, result)
                self.run.results.append(result)
                yield result

    def _forms(self, job: Job) -> Iterator[tuple[Form, libraries.Library]]:
        for form in job.forms:
            if library := self._libraries.get(libraries.package_of(form.module)):
                yield form, library

    def _time(self, group: Sequence[Workload]) -> None:
        entrants = [entrant for workload in group for entrant in self._warm_up(workload)]
        if not entrants:
            return
        try:
            timings = self._clock.measure([entrant.call for entrant in entrants])
        except Exception as error:
            for entrant in entrants:
                entrant.result.errors[entrant.library] = _summary(error)
            return
        for entrant, timing in zip(entrants, timings, strict=True):
            _keep_if_fastest(entrant, timing)

    def _warm_up(self, workload: Workload) -> list[_Entrant]:
        job, result = workload.job, self._results[workload.id]
        entrants = []
        with _recording_errors(result, OURS), jax.enable_x64(job.needs_x64):
            arrays = self._programs.make_operands(job)
            for form, library in self._forms(job):
                with _recording_errors(result, library.name):
                    call, scratch_bytes = self._bind(workload, form, library, arrays)
                    output = call()
                    if library.name == OURS and job.keys and job.operands:
                        _require_valid_draws(output)
                    entrants.append(_Entrant(result, library.name, form, call, scratch_bytes))
        return entrants

    def _bind(
        self, workload: Workload, form: Form, library: libraries.Library, arrays: list[jax.Array]
    ) -> tuple[Call, int | None]:
        """Return the form as a call of no arguments, and its scratch bytes where XLA knows them."""
        job = workload.job
        if form.is_jitted:
            program = self._programs.call(workload, form)
            memory: Any = program.memory_analysis()
            return _jax_call(program, arrays, job.needs_x64), memory.temp_size_in_bytes

        module = importlib.import_module(form.module)
        shared = [library.share(array) for array in (arrays[1:] if job.keys else arrays)]
        return lambda: library.wait(form.function(module, *shared)), None

    def _time_in_scan(self, workload: Workload) -> None:
        job, result = workload.job, self._results[workload.id]
        clock = clocks.WallClock(budget_seconds=0.03)
        for form, library in self._forms(job):
            if form.is_jitted:
                with _recording_errors(result, library.name):
                    arrays = self._programs.make_operands(job)
                    call = _jax_call(self._programs.scan(workload, form), arrays, job.needs_x64)
                    call()
                    (timing,) = clock.measure([call])
                    result.scan_step_us[library.name] = timing.us / self._programs.scan_steps

    def _bytes_moved(self, workload: Workload) -> int:
        """The least traffic that does the job: each operand read once, each output written once."""
        ours = next(form for form in workload.job.forms if form.module == OURS)
        outputs = jax.tree.leaves(self._programs.call(workload, ours).out_info)
        written = sum(output.size * output.dtype.itemsize for output in outputs)
        return int(written) + sum(operand.nbytes for operand in workload.job.operands)

    def _resolve(self, target: Target, result: Result) -> tuple[str | None, float | None]:
        """Return the target that applies to this hardware, in words and as a time."""
        timed_as_targets_are = isinstance(self._clock, clocks.KernelClock)
        if target.h100_us and timed_as_targets_are and "H100 80GB" in self.run.hardware:
            return f"{target.h100_us:g} us", target.h100_us
        if target.copies:
            return f"{target.copies:g} copies", result.floor_us and target.copies * result.floor_us
        if target.lead:
            rival_us = result.us.get(target.lead_over or result.best_peer or "")
            over = f" over {target.lead_over}" if target.lead_over else ""
            return f"{target.lead:g}x{over}", rival_us and rival_us / target.lead
        return None, None


def _copy_workload(elements: int) -> Workload:
    # Negation moves the same bytes as a copy, and XLA cannot drop it.
    form = Form(OURS, "negative", jnp.negative)
    return Workload("copy", Job("copy", (operands.uniform((elements,), 0, 1),), (form,)))


def _blank_result(workload: Workload) -> Result:
    limit = workload.job.scratch_limit
    limit = None if limit is None else limit + SCRATCH_ALLOWANCE
    return Result(workload.id, workload.job.description, scratch_limit=limit)


def _jax_call(program: jax.stages.Compiled, arrays: list[jax.Array], x64: bool) -> Call:
    def call() -> Any:
        return jax.block_until_ready(program(*arrays))

    return jax.enable_x64(True)(call) if x64 else call


def _require_valid_draws(draws: object) -> None:
    # A row that is wrongly taken for invalid costs less, and its time would mean nothing.
    if np.asarray(draws).min() < 0:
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
        result.errors[library] = _summary(error)


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
