"""Draws from weights that barely change, for which every library keeps its sums between calls."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix
from benchmarks import operands
from benchmarks.jobs import recipes
from benchmarks.operands import Operand
from benchmarks.workload import Form, Job, bound

BLOCK = 500  # Classes to a block, in JAX's sum tree of two levels.

Arrays = tuple[jax.Array, ...]


def fixed_weights(classes: int, draws: int) -> Job:
    def ours(key: jax.Array, _: jax.Array, *leaves: jax.Array) -> jax.Array:
        return _table(leaves).sample(key, draws, check=False)

    def jax_search(method: str, key: jax.Array, cdf: jax.Array, *_: jax.Array) -> jax.Array:
        return jnp.searchsorted(cdf, jax.random.uniform(key, (draws,)) * cdf[-1], method=method)

    def torch_search(torch: ModuleType, cdf: Any, *_: Any) -> Any:
        return torch.searchsorted(cdf, torch.rand(draws, device=recipes.device()) * cdf[-1])

    def numpy_search(_: ModuleType, cdf: np.ndarray, *__: np.ndarray) -> np.ndarray:
        return np.asarray(cdf.searchsorted(recipes.NUMPY_GENERATOR.random(draws, "f") * cdf[-1]))

    forms = (
        Form("jaxfix", "WeightTable.sample", ours),
        *(Form("jax", f"searchsorted ({m})", bound(jax_search, m)) for m in recipes.SEARCHES),
        Form("torch", "searchsorted", torch_search),
        Form("numpy", "searchsorted", numpy_search),
    )
    description = f"{operands.weights(classes)}, {draws} draws; every library has its sums ready"
    prepared = (_prepared("cumsum", classes, jnp.cumsum), *_leaves(classes))
    return Job(description, (), forms, operands.keys(), 0, prepared)


def strata(classes: int, draws: int) -> Job:
    """It is judged against our own independent draws, so it has no peer."""

    def ours(key: jax.Array, *leaves: jax.Array) -> jax.Array:
        return _table(leaves).sample(key, draws, method="stratified", check=False)

    forms = (Form("jaxfix", "WeightTable.sample", ours),)
    description = f"{operands.weights(classes)}, {draws} stratified draws from ready sums"
    return Job(description, (), forms, operands.keys(), 0, tuple(_leaves(classes)))


def replay(classes: int, count: int) -> Job:
    """A step of prioritised replay: `count` weights are set in place, and as many are drawn."""

    def ours(key: jax.Array, at: jax.Array, new: jax.Array, *state: jax.Array) -> Arrays:
        table = _table(state[1:]).set(at, new)
        return table.sample(key, count, check=False), state[0], *jax.tree.leaves(table)

    def jax_cumsum(key: jax.Array, at: jax.Array, new: jax.Array, *state: jax.Array) -> Arrays:
        weights = state[1].at[at].set(new)
        points = jax.random.uniform(key, (1, count))
        drawn = recipes.jax_search("scan_unrolled", weights[None], points)[0]
        return drawn, state[0], weights, *state[2:]

    def jax_tree(key: jax.Array, at: jax.Array, new: jax.Array, *state: jax.Array) -> Arrays:
        weights = state[1].at[at].set(new)
        blocks = weights.reshape(-1, BLOCK)
        sums = state[0].at[at // BLOCK].set(blocks[at // BLOCK].sum(axis=1))
        outer, inner = jax.random.uniform(key, (2, count))
        chosen = recipes.jax_search("scan_unrolled", sums[None], outer[None])[0]
        within = recipes.jax_search("compare_all", blocks[chosen], inner[:, None])[:, 0]
        return chosen * BLOCK + within, sums, weights, *state[2:]

    forms = (
        Form("jaxfix", "WeightTable.set and sample", ours),
        Form("jax", "scatter, cumsum and searchsorted", jax_cumsum),
        Form("jax", "a sum tree of two levels", jax_tree),
    )
    at = Operand(
        f"classes of {classes}",
        (count,),
        "int32",
        lambda key: jax.random.randint(key, (count,), 0, classes),
    )
    state = (_prepared("blocks", classes, lambda w: w.reshape(-1, BLOCK).sum(1)), *_leaves(classes))
    description = f"{operands.weights(classes)}, {count} set in place and then {count} draws"
    given = (at, operands.weights(count))
    return Job(description, given, forms, operands.keys(), 0, state, updates_prepared=True)


def _prepared(name: str, classes: int, function: Callable[[jax.Array], jax.Array]) -> Operand:
    """All of a job's sums must come from the same weights, so the operand's own key is not used."""

    def make(_: jax.Array | None) -> jax.Array:
        return function(jax.random.uniform(jax.random.key(0), (classes,)))

    like = jax.eval_shape(make, None)
    return Operand(f"{name} of {classes} weights", like.shape, like.dtype.name, make)


def _leaves(classes: int) -> list[Operand]:
    count = len(jax.tree.leaves(_like_a_table()))
    return [_prepared(f"leaf {i}", classes, bound(_leaf, i)) for i in range(count)]


def _leaf(index: int, weights: jax.Array) -> jax.Array:
    return jax.tree.leaves(jaxfix.WeightTable(weights))[index]


def _like_a_table() -> jaxfix.WeightTable:
    return jax.eval_shape(jaxfix.WeightTable, np.ones(1, np.float32))


def _table(leaves: Arrays) -> jaxfix.WeightTable:
    return jax.tree.unflatten(jax.tree.structure(_like_a_table()), leaves)
