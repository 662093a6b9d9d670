"""The command line that the suite and the sweep share."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

import jax

from benchmarks.workload import Workload


def parse(
    program: str, description: str | None, peers: Sequence[str], json_file: str = ""
) -> argparse.Namespace:
    """Read the options and settle the device. The last of `peers` is the default.

    `--out` names a folder, or one file for a program that has a default `json_file`.
    """
    parser = argparse.ArgumentParser(prog=program, description=description)
    parser.add_argument("--device", choices=["cpu", "gpu"], help="default: the GPU, if JAX has one")
    parser.add_argument("--peers", choices=peers, default=peers[-1], help="who else is timed")
    parser.add_argument(
        "--only", type=re.compile, default="", metavar="REGEX", help="run the ids that it matches"
    )
    parser.add_argument("--kernels", action="store_true", help="print jaxfix's time by GPU kernel")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(__file__).parent / "results" / json_file,
        metavar="FILE" if json_file else "DIR",
        help=f"where the results go (default: benchmarks/results/{json_file})",
    )
    options = parser.parse_args()

    # With JAX_COMPILATION_CACHE_DIR set, a second run then compiles nothing.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if options.device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    present = "gpu" if jax.default_backend() == "gpu" else "cpu"
    if options.device not in (None, present):
        parser.error("--device gpu was given, but JAX finds no GPU")
    options.device = present
    return options


def select(workloads: Sequence[Workload], pattern: re.Pattern[str]) -> list[Workload]:
    """The workloads that match, and those that their targets are multiples of."""
    matched = [workload for workload in workloads if pattern.search(workload.id)]
    wanted = {workload.id for workload in matched}
    for workload in reversed(workloads):
        if workload.id in wanted and workload.target.multiple:
            wanted.add(workload.target.multiple[1])
    selected = [workload for workload in workloads if workload.id in wanted]
    if not selected:
        ids = " ".join(workload.id for workload in workloads)
        raise SystemExit(f"--only {pattern.pattern!r} matches none of: {ids}")
    return selected
