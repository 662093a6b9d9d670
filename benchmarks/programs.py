"""Compiles the JAX programs of a run ahead of time, in threads, while nothing is being timed."""

import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
from jax.stages import Compiled

from benchmarks.operands import Operand
from benchmarks.workload import Form, Job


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
        self._arrays: dict[tuple[Operand, int], jax.Array] = {}

    def compile_calls(self, forms: Iterable[tuple[Job, Form]]) -> None:
        sources = []
        for job, form in forms:
            sources.append(self._source(job, form.function))
            for operand in job.jax_operands:
                if operand.make is not None and operand not in self._makers:
                    key = jax.ShapeDtypeStruct((), self._key_dtype)
                    given = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operand.given]
                    self._makers[operand] = _Source(operand.make, (key, *given), job.needs_x64)
        self._compile([*sources, *self._makers.values()])

    def call(self, job: Job, form: Form) -> Compiled:
        return self._compiled[self._source(job, form.function)].result()

    def make_operands(self, job: Job) -> list[jax.Array]:
        """The last job's are kept for the next, which often has the same. All would not fit."""
        wanted = [(operand, seed) for seed, operand in enumerate(job.jax_operands)]
        self._arrays = {x: self._arrays[x] if x in self._arrays else self._make(*x) for x in wanted}
        return list(jax.block_until_ready(list(self._arrays.values())))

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

    def _compile(self, sources: list[_Source]) -> None:
        start = time.perf_counter()
        new = [source for source in dict.fromkeys(sources) if source not in self._compiled]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            self._compiled |= {source: pool.submit(_compile, *source) for source in new}
        if new:
            print(
                f"Compiled {len(new)} programs in {time.perf_counter() - start:.0f} s", flush=True
            )


def _compile(
    function: Callable[..., Any], arguments: tuple[Any, ...], x64: bool, donated: int
) -> Compiled:
    last = tuple(range(len(arguments) - donated, len(arguments)))
    with jax.enable_x64(x64):
        return jax.jit(function, keep_unused=True, donate_argnums=last).lower(*arguments).compile()
