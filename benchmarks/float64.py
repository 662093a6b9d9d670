"""Time each workload in each arithmetic that it has, and count its float64 instructions.

The counts come from a second process, which runs each call once under Nsight Compute's `ncu`.
"""

import argparse
import csv
import ctypes
import importlib
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

import jaxfix
from benchmarks import clocks, options, report, suite
from benchmarks.programs import Programs
from benchmarks.routes import our_form
from benchmarks.runner import jax_call

WORKLOADS = r"^(D[123]|D[12]-bf16|R1(-bf16)?-1e9|R2|V[1-4](-bf16)?-b(1|256))$"
METRIC = "smsp__inst_executed_pipe_fp64.sum"
WARP = 32  # The metric counts a warp's instruction once, however few of its lanes are active.
MARKER = "polygamma_by_element"  # A kernel that ends each call's share of the record.


class Variant(NamedTuple):
    workload: str
    arithmetic: str
    elements: int
    call: clocks.Call


def variants(pattern: re.Pattern[str]) -> Iterator[Variant]:
    kernels = importlib.import_module("jaxfix._cuda")

    def run(call: clocks.Call, arithmetic: str) -> None:
        kernels.override_plans([f"arithmetic.{arithmetic}"], [])
        call()

    workloads = options.select(suite.workloads("gpu"), pattern)
    programs = Programs()
    programs.compile_calls((workload.job, our_form(workload)) for workload in workloads)
    for workload in workloads:
        job = workload.job
        program = programs.call(job, our_form(workload))
        call = jax_call(program, programs.make_operands(job), job.needs_x64)
        run(call, "float32")
        has_both = "arithmetic.float32" in kernels.routes_taken()
        elements = math.prod(job.operands[0].shape)
        for name in ["float64", "float32"] if has_both else ["-"]:
            yield Variant(workload.id, name, elements, partial(run, call, name))


def run_once_each(chosen: Sequence[Variant]) -> None:
    mark = jax_call(
        jax.jit(partial(jaxfix.polygamma, 2)).lower(np.float32(1)).compile(),
        [jax.device_put(np.float32(1))],
        x64=False,
    )
    driver = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    driver.cuProfilerStart()
    for variant in chosen:
        variant.call()
        mark()
    driver.cuProfilerStop()


def warp_instructions(log: str) -> Iterator[float]:
    """For each call in ncu's record."""
    total = 0.0
    for row in csv.DictReader(line for line in log.splitlines() if line.startswith('"')):
        if MARKER in row["Kernel Name"]:
            yield total
            total = 0
        else:
            total += float(row["Metric Value"].replace(",", ""))


def main() -> int:
    # A CUDA graph would replay the route that it was captured with.
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_enable_command_buffer="
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    parser = argparse.ArgumentParser(prog="python -m benchmarks.float64", description=__doc__)
    parser.add_argument("--only", type=re.compile, default=WORKLOADS, metavar="REGEX")
    parser.add_argument("--under-ncu", action="store_true", help=argparse.SUPPRESS)
    chosen = parser.parse_args()
    if chosen.under_ncu:
        run_once_each(list(variants(chosen.only)))
        return 0

    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "counts.csv"
        ncu = f"ncu --csv --metrics {METRIC} --profile-from-start off --clock-control none"
        child = [sys.executable, "-m", "benchmarks.float64", "--under-ncu"]
        command = [*ncu.split(), "--log-file", str(log), *child, "--only", chosen.only.pattern]
        # The two processes compile side by side, and nothing is timed until ncu has ended.
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as counting:
            importlib.import_module("torch")
            measured = list(variants(chosen.only))
        record = log.read_text()
    counts = list(warp_instructions(record))
    if counting.returncode != 0 or len(counts) != len(measured):
        raise SystemExit(f"ncu counted {len(counts)} of {len(measured)} calls:\n{record[-2000:]}")
    timings = clocks.KernelClock().measure([variant.call for variant in measured])
    rows = [
        [v.workload, v.arithmetic, f"{timing.us:.1f}", f"{WARP * count / v.elements:.3f}"]
        for v, timing, count in zip(measured, timings, counts, strict=True)
    ]
    print(report.table(["Workload", "Arithmetic", "us", "float64 instructions an element"], rows))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
