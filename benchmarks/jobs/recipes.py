"""Steps that several jobs' peers share, each in the fastest form that its library has."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.workload import Form

SEARCHES = ("scan", "scan_unrolled")  # Methods of jnp.searchsorted, for a CPU and for a GPU.

NUMPY_GENERATOR = np.random.default_rng(0)  # Making one takes as long as a small job.

# On a GPU, the stable default sorts the whole row.
_UNSTABLE = (
    {"is_stable": False} if "is_stable" in inspect.signature(jax.lax.top_k).parameters else {}
)


@functools.cache
def device() -> str:
    """For PyTorch, where a default device would add a hook in Python to every call."""
    return "cuda" if jax.default_backend() == "gpu" else "cpu"


def top_k(rows: jax.Array, k: int) -> tuple[jax.Array, jax.Array]:
    return jax.lax.top_k(rows, min(k, rows.shape[-1]), **_UNSTABLE)


def search_form(method: str, function: Callable[..., Any]) -> Form:
    # XLA's sort on a CPU takes many times as long as any search.
    only_on = "gpu" if method == "sort" else None
    return Form("jax", f"cumsum and searchsorted ({method})", function, only_on)


def jax_search(method: str, weights: jax.Array, points: jax.Array) -> jax.Array:
    """For each row, the classes at `points`, which are shares of its total weight."""

    def one_row(row: jax.Array, shares: jax.Array) -> jax.Array:
        cdf = jnp.cumsum(row)
        return jnp.minimum(jnp.searchsorted(cdf, shares * cdf[-1], method=method), len(row) - 1)

    return jax.vmap(one_row)(weights, points)


def torch_search(torch: ModuleType, weights: Any, points: Any) -> Any:
    """As `jax_search`. A point is at most the last sum, so the class is in range."""
    cdf = weights.cumsum(-1)
    return torch.searchsorted(cdf, points * cdf[:, -1:])


def torch_race(weights: Any) -> Any:
    """Scores whose order is that of successive draws: `torch.multinomial` without its checks."""
    return weights / weights.new_empty(weights.shape).exponential_()
