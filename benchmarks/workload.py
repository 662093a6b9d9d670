"""What a benchmark is made of: a job, each library's forms of it, and the target to meet."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.operands import Operand

SCRATCH_ALLOWANCE = 1_000_000  # Bytes that every op may use on top of its own limit.


@functools.cache
def bound(function: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
    """`functools.partial`, but one object for equal arguments, so that jobs share its programs."""
    return functools.partial(function, *arguments)


@dataclass(frozen=True)
class Form:
    """One way to do a job. A library with several forms is credited with its fastest.

    A form of jaxfix or JAX is jitted, and takes the job's keys, if any, then its operands. Any
    other takes the imported `module`, then the operands as that library's arrays.
    """

    module: str
    name: str
    function: Callable[..., Any]
    only_on: str | None = None  # On the other device, it is slow and cannot be the fastest.

    @property
    def is_jitted(self) -> bool:
        return self.module in ("jaxfix", "jax")


@dataclass(frozen=True)
class Job:
    """A computation on given operands, with every library's way to do it."""

    description: str
    operands: tuple[Operand, ...]
    forms: tuple[Form, ...]
    keys: Operand | None = None
    scratch_limit: int | None = None
    prepared: tuple[Operand, ...] = ()  # What a library may work out beforehand. They come last.
    # The prepared operands are donated, and every form returns their new values after its result.
    updates_prepared: bool = False

    @property
    def carried(self) -> int:
        return len(self.prepared) if self.updates_prepared else 0

    @property
    def jax_operands(self) -> tuple[Operand, ...]:
        return (*([self.keys] if self.keys else []), *self.operands, *self.prepared)

    def forms_on(self, device: str) -> list[Form]:
        return [form for form in self.forms if form.only_on in (None, device)]

    @property
    def needs_x64(self) -> bool:
        return any(operand.dtype.endswith("64") for operand in self.operands)


@dataclass(frozen=True)
class Target:
    """The time on an H100 80GB; on other hardware, a lead or a multiple of another time."""

    h100_us: float | None = None
    lead: float | None = None
    copies: float | None = None
    leads: tuple[tuple[str, float], ...] = ()  # Over named libraries. `lead` is over the fastest.
    multiple: tuple[float, str] | None = None  # Of jaxfix's time on an earlier workload.


@dataclass(frozen=True)
class Workload:
    id: str
    job: Job
    target: Target = Target()
