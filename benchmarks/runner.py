"""Times workloads. A form that fails is recorded as an error, and the run goes on."""

import datetime
import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import clocks, libraries, machine
from benchmarks.clocks import Call, Timing
from benchmarks.programs import Programs
from benchmarks.results import OURS, Result, Run, fastest_peer
from benchmarks.workload import SCRATCH_ALLOWANCE, Form, Job, Target, Workload
from jaxfix import _backend

COPY_ELEMENTS = {"cpu": 2**20, "gpu": 2**26}  # The size of the elementwise workloads.
# Workloads: enough to fill the threads, few to lose if the run is cut, and whole groups of a clock.
COMPILED_AT_ONCE = 64


@dataclass(frozen=True)
class _Entrant:
    """A form that has run once and is ready to be timed."""

    result: Result
    library: str
    form: Form
    call: Call
    scratch_bytes: int | None


class Runner:
    """Times `workloads` into `run`. Without `wall`, a GPU is timed by its kernels alone."""

    def __init__(
        self, workloads: Sequence[Workload], device: str, peers: str, *, wall: bool = True
    ) -> None:
        self._workloads = workloads
        self._device = device
        self._wall_first = wall and device == "gpu"
        self._libraries = libraries.load(device, peers)
        self._programs = Programs()
        self._results = {workload.id: _blank_result(workload) for workload in workloads}
        self.run = Run(
            device=device,
            hardware=machine.hardware(device),
            build=_backend.describe(),
            date=datetime.date.today().isoformat(),
            versions=machine.versions(self._libraries),
        )

    def results(self) -> Iterator[Result]:
        """Yield each result as it is timed: on a GPU, first by the wall and then complete."""
        if self._wall_first:
            # Before the profiler attaches: from then on, every launch costs the host more.
            yield from self._pass(clocks.WallClock(self._device))
        clock = clocks.for_device(self._device)
        self.run.method, self.run.copy_bytes_per_us = clock.method, self._copy_speed(clock)
        for workload, result in zip(self._workloads, self._pass(clock), strict=True):
            if isinstance(clock, clocks.WallClock):
                result.us, result.forms = dict(result.wall_us), dict(result.wall_forms)
            if OURS in result.us:
                result.floor_us = self._bytes_moved(workload) / self.run.copy_bytes_per_us
            result.target, result.target_us = self._resolve(workload.target, result)
            yield result

    def _pass(self, clock: clocks.Clock) -> Iterator[Result]:
        for first in range(0, len(self._workloads), clock.workloads_at_once):
            if first % COMPILED_AT_ONCE == 0:
                self._compile(self._workloads[first : first + COMPILED_AT_ONCE])
            group = self._workloads[first : first + clock.workloads_at_once]
            self._time(clock, group)
            for index, workload in enumerate(group, first):
                self.run.results[index : index + 1] = [self._results[workload.id]]
                yield self._results[workload.id]

    def _copy_speed(self, clock: clocks.Clock) -> float:
        """In bytes per microsecond. Negation moves the same bytes, and XLA cannot drop it."""
        values = jnp.ones(COPY_ELEMENTS[self._device], jnp.float32)
        call = jax_call(jax.jit(jnp.negative).lower(values).compile(), [values], x64=False)
        call()
        (timing,) = clock.measure([call], ["JAX"])
        return 2 * values.nbytes / timing.us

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

    def _time(self, clock: clocks.Clock, group: Sequence[Workload]) -> None:
        entrants = [entrant for workload in group for entrant in self._warm_up(workload)]
        if not entrants:
            return
        try:
            timings = clock.measure([e.call for e in entrants], [e.library for e in entrants])
        except Exception as error:
            if len(group) > 1:
                for workload in group:
                    self._time(clock, [workload])
            else:
                for entrant in entrants:
                    entrant.result.errors[entrant.library] = summary(error)
            return
        for entrant, timing in zip(entrants, timings, strict=True):
            _keep_if_fastest(entrant, timing, by_wall=isinstance(clock, clocks.WallClock))

    def _warm_up(self, workload: Workload) -> list[_Entrant]:
        job, result = workload.job, self._results[workload.id]
        entrants = []
        with _recording_errors(result, OURS), jax.enable_x64(job.needs_x64):
            arrays = self._programs.make_operands(job)
            for form, library in self._forms(job):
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
            scratch_bytes = None if memory is None else memory.temp_size_in_bytes
            return jax_call(program, arrays, job.needs_x64, job.carried), scratch_bytes

        module = importlib.import_module(form.module)
        shared = [library.share(array) for array in (arrays[1:] if job.keys else arrays)]
        return _in_a_row(partial(form.function, module, *shared), library.wait), None

    def _bytes_moved(self, workload: Workload) -> int:
        """The least traffic that does the job: each operand read once, each output written once."""
        ours = next(form for form in workload.job.forms if form.module == OURS)
        outputs = jax.tree.leaves(self._programs.call(workload.job, ours).out_info)
        del outputs[len(outputs) - workload.job.carried :]
        written = sum(output.size * output.dtype.itemsize for output in outputs)
        return int(written) + sum(operand.nbytes for operand in workload.job.operands)

    def _resolve(self, target: Target, result: Result) -> tuple[str | None, float | None]:
        """Return the target that applies to this hardware, in words and as a time."""
        timed_as_targets_are = self.run.method == clocks.KernelClock.method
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
            rival_us = result.us.get(fastest_peer(result.us) or "")
            return f"{target.lead:g}x", rival_us and rival_us / target.lead
        return None, None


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

    def advance() -> Any:
        results = program(*own)
        own[split:] = results[1:]
        return results

    call = _in_a_row(advance if carried else partial(program, *own), jax.block_until_ready)
    return jax.enable_x64(True)(call) if x64 else call


def _in_a_row(start: Callable[[], Any], wait: Callable[[Any], object]) -> Call:
    def call(count: int = 1) -> Any:
        for _ in range(count - 1):
            start()
        return wait(start())

    return call


def require_valid_draws(draws: object) -> None:
    # A row that is wrongly taken for invalid costs less, and its time would mean nothing.
    drawn = np.asarray(jax.tree.leaves(draws)[0])
    if (drawn[..., 0] if drawn.ndim > 1 else drawn).min() < 0:  # Later ones may be padding.
        raise ValueError("valid input gave invalid draws")


def _keep_if_fastest(entrant: _Entrant, timing: Timing, *, by_wall: bool) -> None:
    result, library, name = entrant.result, entrant.library, entrant.form.name
    if by_wall:
        measured = {"wall_us": timing.us, "scratch_bytes": entrant.scratch_bytes}
        result.every_form.setdefault(library, {})[name] = measured
    times, forms = (result.wall_us, result.wall_forms) if by_wall else (result.us, result.forms)
    if timing.us >= times.get(library, float("inf")):
        return
    times[library], forms[library] = timing.us, name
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
