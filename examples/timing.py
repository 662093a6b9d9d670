"""The examples' clock. It is not a program of its own."""

import time
from collections.abc import Callable

import jax

ENOUGH_SECONDS = 0.3


def seconds(function: Callable[..., object], *arguments: object) -> float:
    """The least wall time of a call, after one that compiles it."""
    jax.block_until_ready(function(*arguments))
    times: list[float] = []
    while sum(times) < ENOUGH_SECONDS:
        start = time.perf_counter()
        jax.block_until_ready(function(*arguments))
        times.append(time.perf_counter() - start)
    return min(times)
