"""Adds an exported program to tests/data/exported for each op that has none.

Later versions of jaxfix and JAX must load these and give the stored results, so none is ever
rewritten. Run it with the oldest supported JAX: python tools/export_fixtures.py
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix

FOLDER = Path(__file__).parent.parent / "tests" / "data" / "exported"
OLDEST_JAX = "0.10.2"

# Long enough that every CUDA target with a workspace is given one.
CLASSES = 5000

# Each takes a key and positive values of shape [rows, CLASSES].
PROGRAMS: dict[str, Callable[..., Any]] = {
    "multinomial": lambda key, x: [
        jaxfix.multinomial(key, x, 3, True),
        jaxfix.multinomial(key, x, 200, True),
        jaxfix.multinomial(key, x, 20),
        jaxfix.multinomial(key, jnp.tile(x, 4), 4 * CLASSES)[:, -20:],
    ],
    "sample_logits": lambda key, x: [
        jaxfix.sample_logits(key, x),
        jaxfix.sample_logits(key, x, top_p=0.9),
        *jaxfix.sample_logits(key, x, top_k=900, top_p=0.9, min_p=0.1, return_logprob=True),
    ],
    "resample": lambda key, x: [
        jaxfix.resample(key, x, 20, method=method)
        for method in ("systematic", "stratified", "residual", "multinomial")
    ],
    "randperm": lambda key, x: [
        jaxfix.randperm(key, CLASSES)[:20],
        jaxfix.randperm(key, 10**9, k=CLASSES)[:20],
    ],
    "categorical": lambda key, x: [jaxfix.categorical(key, x)],
    "choice": lambda key, x: [jaxfix.choice(key, x, (20,), axis=1)],
    "permutation": lambda key, x: [jaxfix.permutation(key, x, 1, independent=True)[:, :20]],
    "remainder": lambda key, x: [jaxfix.remainder(-x[:, :20], 0.1)],
    "fmod": lambda key, x: [*jax.jvp(lambda y: jaxfix.fmod(-x[:, :20], y), [0.1], [1.0])],
    "floor_divide": lambda key, x: [jaxfix.floor_divide(-x[:, :20], 0.1)],
    "divmod": lambda key, x: [*jaxfix.divmod(-x[:, :20], 0.1)],
    "digamma": lambda key, x: [jaxfix.digamma(x[:, :20])],
    "trigamma": lambda key, x: [jaxfix.trigamma(x[:, :20])],
    "polygamma": lambda key, x: [jaxfix.polygamma(3, x[:, :20])],
}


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
    for name, program in PROGRAMS.items():
        path = FOLDER / f"{name}.npz"
        if not path.exists():
            write(path, program)
            print(f"wrote {path.name}")


if __name__ == "__main__":
    main()
