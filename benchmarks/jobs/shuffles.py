"""Whole, batched and partial permutations."""

from types import ModuleType
from typing import Any

import jax
import numpy as np

import jaxfix
from benchmarks import operands
from benchmarks.operands import count
from benchmarks.workload import Form, Job


def randperm(n: int) -> Job:
    def numpy_shuffle(numpy: ModuleType) -> np.ndarray:
        return np.asarray(numpy.random.default_rng().permutation(n))

    forms = (
        Form("jaxfix", "randperm", lambda key: jaxfix.randperm(key, n)),
        Form("jax", "random.permutation", lambda key: jax.random.permutation(key, n)),
        Form("torch", "randperm", lambda torch: torch.randperm(n, dtype=torch.int32)),
        Form("cupy", "random.permutation", lambda cupy: cupy.random.permutation(n)),
        Form("numpy", "Generator.permutation", numpy_shuffle),
    )
    return Job(f"randperm {count(n)}", (), forms, operands.keys(), scratch_limit=8 * n)


def batched_randperm(rows: int, n: int) -> Job:
    def numpy_shuffle(numpy: ModuleType) -> np.ndarray:
        identity = np.tile(np.arange(n), (rows, 1))
        return np.asarray(numpy.random.default_rng().permuted(identity, axis=1, out=identity))

    forms = (
        Form("jaxfix", "randperm", lambda keys: jaxfix.randperm(keys, n)),
        Form("jax", "vmap of random.permutation", jax.vmap(lambda k: jax.random.permutation(k, n))),
        Form("torch", "rand and argsort", lambda torch: torch.rand(rows, n).argsort()),
        Form("numpy", "Generator.permuted", numpy_shuffle),
    )
    description = f"{count(rows)} keys x randperm {count(n)}"
    return Job(description, (), forms, operands.keys(rows), scratch_limit=8 * rows * n)


def partial_randperm(n: int, k: int) -> Job:
    def numpy_choice(numpy: ModuleType) -> Any:
        return numpy.random.default_rng().choice(n, k, replace=False)

    forms = (
        Form("jaxfix", "randperm", lambda key: jaxfix.randperm(key, n, k=k)),
        Form("jax", "random.choice", lambda key: jax.random.choice(key, n, (k,), replace=False)),
        Form("torch", "randperm and slice", lambda torch: torch.randperm(n, dtype=torch.int32)[:k]),
        Form("numpy", "Generator.choice", numpy_choice),
    )
    return Job(f"{count(k)} distinct of {count(n)}", (), forms, operands.keys(), 64 * k)
