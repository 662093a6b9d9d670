"""Compiles every JAX program of a run ahead of time, in threads, before anything is timed."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any

import jax
from jax.stages import Compiled

from benchmarks.operands import Operand
from benchmarks.workload import Form, Job, Workload

SCAN_STEPS = {"cpu": 8, "gpu": 64}


class Programs:
    """The compiled forms and operand makers. One that failed to compile raises when asked for."""

    def __init__(self, workloads: Sequence[Workload], modules: Sequence[str], device: str) -> None:
        self.scan_steps = SCAN_STEPS[device]
        self._key = jax.random.key(0)
        self._makers: dict[Operand, Future[Compiled]] = {}
        self._calls: dict[tuple[str, Form], Future[Compiled]] = {}
        self._scans: dict[tuple[str, Form], Future[Compiled]] = {}

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for workload in workloads:
                self._submit(pool, workload, modules)
            futures = [*self._makers.values(), *self._calls.values(), *self._scans.values()]
            for done, _ in enumerate(as_completed(futures), start=1):
                if done % 50 == 0 or done == len(futures):
                    print(f"Compiled {done} of {len(futures)} programs", flush=True)

    def call(self, workload: Workload, form: Form) -> Compiled:
        return self._calls[workload.id, form].result()

    def scan(self, workload: Workload, form: Form) -> Compiled:
        return self._scans[workload.id, form].result()

    def make_operands(self, job: Job) -> list[jax.Array]:
        arrays = [
            self._makers[operand].result()(jax.random.key(seed))
            for seed, operand in enumerate(job.jax_operands)
        ]
        return list(jax.block_until_ready(arrays))

    def _submit(self, pool: ThreadPoolExecutor, workload: Workload, modules: Sequence[str]) -> None:
        job = workload.job

        def start(function: Callable[..., Any], arguments: Sequence[Any]) -> Future[Compiled]:
            return pool.submit(_compile, job.needs_x64, function, arguments)

        for operand in job.jax_operands:
            if operand not in self._makers:
                self._makers[operand] = start(operand.make, [self._key])
        shapes = [self._abstract(operand) for operand in job.jax_operands]
        for form in job.forms:
            if form.is_jitted and form.module in modules:
                self._calls[workload.id, form] = start(form.function, shapes)
                if workload.in_scan:
                    loop = partial(_scan, form.function, self.scan_steps)
                    self._scans[workload.id, form] = start(loop, shapes)

    def _abstract(self, operand: Operand) -> jax.ShapeDtypeStruct:
        dtype = self._key.dtype if operand.dtype == "key" else operand.dtype
        return jax.ShapeDtypeStruct(operand.shape, dtype)


def _compile(x64: bool, function: Callable[..., Any], arguments: Sequence[Any]) -> Compiled:
    with jax.enable_x64(x64):
        return jax.jit(function, keep_unused=True).lower(*arguments).compile()


def _scan(sampler: Callable[..., Any], steps: int, key: jax.Array, *operands: jax.Array) -> Any:
    def step(_: None, step_key: jax.Array) -> tuple[None, Any]:
        # Real logits change at every step. The barrier keeps XLA from hoisting work on these.
        return None, sampler(*jax.lax.optimization_barrier((step_key, *operands)))

    return jax.lax.scan(step, None, jax.random.split(key, steps))[1]
