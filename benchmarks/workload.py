"""What a benchmark is made of: a job, each library's forms of it, and the target to meet."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.operands import Operand

SCRATCH_ALLOWANCE = 1_000_000  # Bytes that every op may use on top of its own limit.


@dataclass(frozen=True)
class Form:
    """One way to do a job. A library with several forms is credited with its fastest.

    A form of jaxfix or JAX is jitted, and takes the job's keys, if any, then its operands. Any
    other takes the imported `module`, then the operands as that library's arrays.
    """

    module: str
    name: str
    function: Callable[..., Any]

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

    @property
    def jax_operands(self) -> tuple[Operand, ...]:
        return self.operands if self.keys is None else (self.keys, *self.operands)

    @property
    def needs_x64(self) -> bool:
        return any(operand.dtype.endswith("64") for operand in self.operands)


@dataclass(frozen=True)
class Target:
    """The time on an H100 80GB; on other hardware, a lead or a multiple of a copy's time."""

    h100_us: float | None = None
    lead: float | None = None
    copies: float | None = None
    lead_over: str | None = None  # One library. By default, the lead is over the fastest peer.


@dataclass(frozen=True)
class Workload:
    """A named job. With `in_scan`, it is also timed as a step of `lax.scan`."""

    id: str
    job: Job
    target: Target = Target()
    in_scan: bool = False
