"""Whole, batched and partial permutations, and one that is read at given indices."""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix
from benchmarks import operands
from benchmarks.jobs import recipes
from benchmarks.operands import Operand, count
from benchmarks.workload import Form, Job


def randperm(n: int) -> Job:
    def numpy_shuffle(numpy: ModuleType) -> np.ndarray:
        return np.asarray(numpy.random.default_rng().permutation(n))

    forms = (
        Form("jaxfix", "randperm", lambda key: jaxfix.randperm(key, n)),
        Form("jax", "random.permutation", lambda key: jax.random.permutation(key, n)),
        Form(
            "torch",
            "randperm",
            lambda torch: torch.randperm(n, dtype=torch.int32, device=recipes.device()),
        ),
        Form("cupy", "random.permutation", lambda cupy: cupy.random.permutation(n)),
        Form("numpy", "Generator.permutation", numpy_shuffle),
    )
    return Job(f"randperm {count(n)}", (), forms, operands.keys(), scratch_limit=8 * n)


def permutation(values: Operand) -> Job:
    def numpy_shuffle(numpy: ModuleType, x: np.ndarray) -> Any:
        return numpy.random.default_rng().permutation(x)

    forms = (
        Form("jaxfix", "permutation", jaxfix.permutation),
        Form("jax", "random.permutation", jax.random.permutation),
        Form(
            "torch",
            "randperm and index",
            lambda torch, x: x[torch.randperm(len(x), dtype=torch.int32, device=recipes.device())],
        ),
        Form("cupy", "random.permutation", lambda cupy, x: x[cupy.random.permutation(len(x))]),
        Form("numpy", "Generator.permutation", numpy_shuffle),
    )
    return Job(f"permutation of {values}", (values,), forms, operands.keys(), 8 * values.size)


def batched_randperm(rows: int, n: int) -> Job:
    def numpy_shuffle(numpy: ModuleType) -> np.ndarray:
        identity = np.tile(np.arange(n), (rows, 1))
        return np.asarray(numpy.random.default_rng().permuted(identity, axis=1, out=identity))

    forms = (
        Form("jaxfix", "randperm", lambda keys: jaxfix.randperm(keys, n)),
        Form("jax", "vmap of random.permutation", jax.vmap(lambda k: jax.random.permutation(k, n))),
        Form(
            "torch",
            "rand and argsort",
            lambda torch: torch.rand(rows, n, device=recipes.device()).argsort(),
        ),
        Form("numpy", "Generator.permuted", numpy_shuffle),
    )
    description = f"{count(rows)} keys x randperm {count(n)}"
    return Job(description, (), forms, operands.keys(rows), scratch_limit=8 * rows * n)


def partial_randperm(n: int, k: int) -> Job:
    def numpy_choice(numpy: ModuleType) -> Any:
        return numpy.random.default_rng().choice(n, k, replace=False)

    def jax_redraw(key: jax.Array) -> jax.Array:
        def has_repeats(state: tuple[jax.Array, jax.Array]) -> jax.Array:
            return (jnp.diff(jnp.sort(state[1])) == 0).any()

        def redraw(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            next_key, own_key = jax.random.split(state[0])
            return next_key, jax.random.randint(own_key, (k,), 0, n)

        return jax.lax.while_loop(has_repeats, redraw, redraw((key, key)))[1]

    forms = [
        Form("jaxfix", "randperm", lambda key: jaxfix.randperm(key, n, k=k)),
        Form("jax", "random.choice", lambda key: jax.random.choice(key, n, (k,), replace=False)),
        Form(
            "torch",
            "randperm and slice",
            lambda torch: torch.randperm(n, dtype=torch.int32, device=recipes.device())[:k],
        ),
        Form("numpy", "Generator.choice", numpy_choice),
    ]
    if k * k <= n:  # Then most tries have no repeat.
        forms.append(Form("jax", "random.randint until distinct", jax_redraw))
    return Job(f"{count(k)} distinct of {count(n)}", (), tuple(forms), operands.keys(), 64 * k)


def shuffle_index(n: int, size: int) -> Job:
    def ours(key: jax.Array, indices: jax.Array) -> jax.Array:
        return jaxfix.shuffle_index(key, n, indices, check=False)

    def grain_shuffle(grain: ModuleType, indices: np.ndarray) -> list[int]:
        """It takes one index a call. Grain's own loaders use 4 rounds."""
        return [grain.index_shuffle(index, n - 1, 0, 4) for index in indices.tolist()]

    # For part of a permutation, JAX would shuffle far more than is read.
    whole = Form("jax", "random.permutation", jax.random.permutation)
    peer = whole if size == n else Form("grain.experimental", "index_shuffle", grain_shuffle)
    forms = (Form("jaxfix", "shuffle_index", ours), peer)
    indices = Operand("indices", (size,), "int32", lambda _: jnp.arange(size, dtype=np.int32))
    description = f"shuffle_index of {indices}, n = {count(n)}"
    return Job(description, (indices,), forms, operands.keys(), scratch_limit=0)
