"""Adds an exported program to tests/data/exported for each that a record names and it lacks.

Later versions of jaxfix and JAX must load these and give the stored results, so none is ever
rewritten. Nor is a workspace size that programs may have stored.
Run it with the oldest supported JAX: python -m tools.export_fixtures
"""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxfix
from jaxfix._backend import host
from tests.records import CLASSES, stored_programs

FOLDER = Path(__file__).parent.parent / "tests" / "data" / "exported"
OLDEST_JAX = "0.10.2"


def workspace_queries() -> Iterator[tuple[Any, ...]]:
    """A function of the host module with its arguments, for shapes from every route."""
    for n in (4097, 50257, 10**6, 2**31 - 1):
        yield "sample_logits_row_workspace", n, 2
        yield "multinomial_workspace", n, 1, 0, True
        for name in ("kept_set", "sample_gumbel_row", "verify_draft_request", "resample_residual"):
            yield f"{name}_workspace", n
        for draws in (1, 3000, n // 8, n // 3, n):
            yield "multinomial_distinct_workspace", n, draws
            yield "randperm_workspace", n, draws
        for draws, method in itertools.product((33, n), (0, 3, 4)):
            yield "multinomial_workspace", n, draws, method, False
        for draws in (256, 257, n // 2048, n // 2048 + 1, n // 3, n // 3 + 1):
            yield "multinomial_workspace", n, draws, 0, False
        for method in (3, 4):
            yield "resample_row_workspace", n, method
    for n in (1024, 1025, 2048, 2049, 2**20, 2**20 + 1, 2**31 - 1):
        yield "multinomial_counts_workspace", n
        yield "table_set_workspace", n


def add_workspaces(path: Path) -> None:
    lines = path.read_text().splitlines()
    stored = {line.split()[0] for line in lines}
    lines += [
        " ".join(map(str, [name, *args, getattr(host, name)(*args)]))
        for name, *args in workspace_queries()
        if name not in stored
    ]
    path.write_text("\n".join(lines) + "\n")


def write(path: Path, program: Callable[..., Any]) -> None:
    key = np.array([1, 2], np.uint32)
    x = np.float32(1 + np.arange(3 * CLASSES) % 97).reshape(3, CLASSES) / 8
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"rows, {CLASSES}"), x.dtype)
    exported = jax.export.export(
        jax.jit(program), platforms=["cpu", "cuda"], disabled_checks=jaxfix.EXPORT_CHECKS
    )(key, rows)
    serialised = np.frombuffer(exported.serialize(), np.uint8)
    np.savez_compressed(path, *program(key, x), program=serialised, key=key, x=x)


def main() -> None:
    if jax.__version__ != OLDEST_JAX:
        raise SystemExit(
            f"Run this with JAX {OLDEST_JAX}, so that every supported one can load it."
        )
    jax.config.update("jax_traceback_in_locations_limit", 0)  # Keeps local paths out.
    FOLDER.mkdir(exist_ok=True)
    for name, program in stored_programs().items():
        path = FOLDER / f"{name}.npz"
        if not path.exists():
            write(path, program)
            print(f"wrote {path.name}")
    add_workspaces(FOLDER / "workspaces.txt")


if __name__ == "__main__":
    main()
