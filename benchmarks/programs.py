"""Compiles the JAX programs of a run ahead of time, in threads, while nothing is being timed."""

import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
from jax.stages import Compiled

from benchmarks.operands import Operand
from benchmarks.workload import Form, Job, bound


class _Source(NamedTuple):
    """All that a program is compiled from. Workloads with equal sources share it."""

    function: Callable[..., Any]
    arguments: tuple[jax.ShapeDtypeStruct, ...]
    x64: bool
    donated: int = 0  # So many of the last arguments.


class Programs:
    """The compiled forms and operand makers. One that failed to compile raises when asked for."""

    def __init__(self) -> None:
        self._key_dtype = jax.random.key(0).dtype
        self._compiled: dict[_Source, Future[Compiled]] = {}
        self._makers: dict[Operand, _Source] = {}

    def compile_calls(self, forms: Iterable[tuple[Job, Form]]) -> None:
        sources = []
        for job, form in forms:
            sources.append(self._source(job, form.function))
            for operand in job.jax_operands:
                if operand.make is not None and operand not in self._makers:
                    key = jax.ShapeDtypeStruct((), self._key_dtype)
                    given = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operand.given]
                    self._makers[operand] = _Source(operand.make, (key, *given), job.needs_x64)
        self._compile("calls and inputs", [*sources, *self._makers.values()])

    def compile_scans(self, loops: Iterable[tuple[Job, Form, int]]) -> None:
        self._compile("scans", [self._scan_source(*loop) for loop in loops])

    def call(self, job: Job, form: Form) -> Compiled:
        return self._compiled[self._source(job, form.function)].result()

    def scan(self, job: Job, form: Form, steps: int) -> Compiled:
        return self._compiled[self._scan_source(job, form, steps)].result()

    def make_operands(self, job: Job) -> list[jax.Array]:
        arrays = [self._make(operand, seed) for seed, operand in enumerate(job.jax_operands)]
        return list(jax.block_until_ready(arrays))

    def _make(self, operand: Operand, seed: int) -> jax.Array:
        if operand.make is None:
            return jax.device_put(operand.given[0])
        maker = self._compiled[self._makers[operand]].result()
        return maker(jax.random.key(seed), *operand.given)

    def _source(self, job: Job, function: Callable[..., Any]) -> _Source:
        arguments = tuple(
            jax.ShapeDtypeStruct(x.shape, self._key_dtype if x.dtype == "key" else x.dtype)
            for x in job.jax_operands
        )
        return _Source(function, arguments, job.needs_x64, job.carried)

    def _scan_source(self, job: Job, form: Form, steps: int) -> _Source:
        return self._source(job, bound(_scan, form.function, steps, job.carried))

    def _compile(self, kind: str, sources: list[_Source]) -> None:
        start = time.perf_counter()
        new = [source for source in dict.fromkeys(sources) if source not in self._compiled]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            self._compiled |= {source: pool.submit(_compile, *source) for source in new}
        if new:
            print(f"Compiled {len(new)} {kind} in {time.perf_counter() - start:.0f} s", flush=True)


def _compile(
    function: Callable[..., Any], arguments: tuple[Any, ...], x64: bool, donated: int
) -> Compiled:
    last = tuple(range(len(arguments) - donated, len(arguments)))
    with jax.enable_x64(x64):
        return jax.jit(function, keep_unused=True, donate_argnums=last).lower(*arguments).compile()


def _scan(
    sampler: Callable[..., Any], steps: int, carried: int, key: jax.Array, *operands: jax.Array
) -> Any:
    split = len(operands) - carried

    def step(state: Any, step_key: jax.Array) -> Any:
        # Real logits change at every step. The barrier keeps XLA from hoisting work on these.
        result = sampler(*jax.lax.optimization_barrier((step_key, *operands[:split])), *state)
        return (result[1:], result[0]) if carried else ((), result)

    state, results = jax.lax.scan(step, operands[split:], jax.random.split(key, steps))
    return results, *state
