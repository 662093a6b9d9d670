"""Adds an exported program to tests/data/exported for each that a record names and it lacks.

Later versions of jaxfix and JAX must load these and give the stored results, so none is ever
rewritten. Run it with the oldest supported JAX: python -m tools.export_fixtures
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxfix
from tests.records import CLASSES, stored_programs

FOLDER = Path(__file__).parent.parent / "tests" / "data" / "exported"
OLDEST_JAX = "0.10.2"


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


if __name__ == "__main__":
    main()
