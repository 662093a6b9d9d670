"""Adds an exported program to tests/data/exported for each op that has none.

Later versions of jaxfix and JAX must load these and give the stored results, so none is ever
rewritten. Nor is a workspace size that programs may have stored.
Run it with the oldest supported JAX: python tools/export_fixtures.py
"""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix
from jaxfix._backend import host

FOLDER = Path(__file__).parent.parent / "tests" / "data" / "exported"
OLDEST_JAX = "0.10.2"

# Long enough that every CUDA target with a workspace is given one.
CLASSES = 5000


def use_a_table(key: jax.Array, x: jax.Array) -> list[jax.Array]:
    table = jaxfix.WeightTable(x).set(jnp.arange(2000) % 1500, x[:, -2000:])
    draws = table.sample(key, 20)
    return [draws, table.probability(draws)]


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
    "sample_first_ties": lambda key, x: [jaxfix.sample_logits(key, x, top_p=0.3, ties="first")],
    "sample_gumbel": lambda key, x: [
        *jaxfix.sample_logits(key, x, top_k=900, method="gumbel", return_logprob=True)
    ],
    "filter_logits": lambda key, x: [jaxfix.filter_logits(x, top_k=70, ties="first")[:, :2000]],
    "token_logprobs": lambda key, x: [jaxfix.token_logprobs(x, np.arange(97)[None], top_p=0.9)],
    "top_logprobs": lambda key, x: [*jaxfix.top_logprobs(x, 70, temperature=2.0)],
    "verify_draft": lambda key, x: [
        result
        for rows in [jnp.stack([x, x[:, ::-1]], axis=1)]
        for draft in (rows[:, 1:], None)
        for result in jaxfix.verify_draft(key, x.argmax(axis=1)[:, None], draft, rows, top_p=0.9)
    ],
    "resample": lambda key, x: [
        jaxfix.resample(key, x, 20, method=method)
        for method in ("systematic", "stratified", "residual", "multinomial")
    ],
    "resample_residual": lambda key, x: [jaxfix.resample(key, x, 70, method="residual")],
    "multinomial_counts": lambda key, x: [
        jaxfix.multinomial_counts(key, n, x)[:, -20:] for n in (CLASSES, 10**9)
    ],
    "table": use_a_table,
    "randperm": lambda key, x: [
        jaxfix.randperm(key, CLASSES)[:20],
        jaxfix.randperm(key, 10**9, k=CLASSES)[:20],
    ],
    "categorical": lambda key, x: [jaxfix.categorical(key, x)],
    "choice": lambda key, x: [jaxfix.choice(key, x, (20,), axis=1)],
    "permutation": lambda key, x: [jaxfix.permutation(key, x, 1, independent=True)[:, :20]],
    "permute": lambda key, x: [jaxfix.permutation(key, x[0])[:20]],
    "remainder": lambda key, x: [jaxfix.remainder(-x[:, :20], 0.1)],
    "fmod": lambda key, x: [*jax.jvp(lambda y: jaxfix.fmod(-x[:, :20], y), [0.1], [1.0])],
    "floor_divide": lambda key, x: [jaxfix.floor_divide(-x[:, :20], 0.1)],
    "divmod": lambda key, x: [*jaxfix.divmod(-x[:, :20], 0.1)],
    "digamma": lambda key, x: [jaxfix.digamma(x[:, :20])],
    "trigamma": lambda key, x: [jaxfix.trigamma(x[:, :20])],
    "polygamma": lambda key, x: [jaxfix.polygamma(3, x[:, :20])],
}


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
    for name, program in PROGRAMS.items():
        path = FOLDER / f"{name}.npz"
        if not path.exists():
            write(path, program)
            print(f"wrote {path.name}")
    add_workspaces(FOLDER / "workspaces.txt")


if __name__ == "__main__":
    main()
