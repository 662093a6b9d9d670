"""How often each class comes up in many draws."""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix
from benchmarks import operands
from benchmarks.jobs import recipes
from benchmarks.workload import Form, Job

MOST_DRAWS = 2**27  # Past this, a peer has no room to make the draws and count them.


def counts(rows: int, classes: int, trials: int) -> Job:
    weights = operands.weights(rows, classes)

    def jax_draws(key: jax.Array, w: jax.Array) -> jax.Array:
        draws = recipes.jax_search("scan_unrolled", w, jax.random.uniform(key, (rows, trials)))
        return jax.vmap(lambda row: jnp.bincount(row, length=classes))(draws)

    def jax_binomials(key: jax.Array, w: jax.Array) -> jax.Array:
        return jax.random.multinomial(key, trials, w / w.sum(axis=-1, keepdims=True))

    def torch_draws(torch: ModuleType, w: Any) -> Any:
        draws = recipes.torch_search(torch, w, torch.rand(rows, trials, device=recipes.device()))
        ones = torch.ones(1, 1, dtype=torch.int32, device=recipes.device()).expand(rows, trials)
        return torch.zeros(rows, classes, dtype=torch.int32, device=recipes.device()).scatter_add_(
            1, draws, ones
        )

    def numpy_binomials(_: ModuleType, w: np.ndarray) -> np.ndarray:
        shares = w / w.sum(axis=-1, keepdims=True, dtype=np.float64)
        return np.asarray(recipes.NUMPY_GENERATOR.multinomial(trials, shares))

    forms = [
        Form(
            "jaxfix",
            "multinomial_counts",
            lambda k, w: jaxfix.multinomial_counts(k, trials, w, check=False),
        ),
        # It takes the classes one by one, each with several launches on a GPU.
        Form("jax", "random.multinomial", jax_binomials, "cpu" if classes > 16 else None),
        Form("numpy", "Generator.multinomial", numpy_binomials),
    ]
    if rows * trials <= MOST_DRAWS:
        only_on = "gpu" if trials > 16 * classes else None
        forms += [
            Form("jax", "searchsorted and bincount", jax_draws, only_on),
            Form("torch", "searchsorted and scatter_add", torch_draws, "gpu"),
        ]
    description = f"{weights}, counts of {operands.count(trials)} draws"
    return Job(
        description,
        (weights,),
        tuple(forms),
        operands.keys(),
        weights.size // 50 + 16 * weights.shape[0],
    )
