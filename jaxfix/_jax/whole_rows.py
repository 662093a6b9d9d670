"""Brings each row to one device, where an explicit mesh has split it among several."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from jaxfix._jax.types import Aval, Operands


def has_split_rows(operands: Operands) -> bool:
    return any(_core_axes(operands, x) for x in operands.avals.values())


def on_whole_rows(
    function: Callable[..., Sequence[Array]], operands: Operands, results: Sequence[Aval]
) -> Callable[..., list[Array]]:
    """`function` between two moves: of its operands to whole rows, and of its results back."""
    mesh = results[0].sharding.mesh
    batch = _batch_sharding(operands, mesh)

    def whole(x: Array) -> Array:
        spec = [None if size == 1 else axes for size, axes in zip(x.shape, batch, strict=False)]
        return jax.sharding.reshard(x, NamedSharding(mesh, PartitionSpec(*spec)))

    def moved(*arrays: Array) -> list[Array]:
        values = function(*map(whole, arrays))
        return [jax.sharding.reshard(x, to.sharding) for x, to in zip(values, results, strict=True)]

    return moved


def _core_axes(operands: Operands, x: Aval) -> list[Any]:
    return jax.tree.leaves(x.sharding.spec[operands.batch_rank :])


def _batch_sharding(operands: Operands, mesh: Any) -> list[tuple[Any, ...]]:
    """Hands each mesh axis that splits a row to the first batch axis that it divides.

    That takes an all-to-all. A mesh axis that divides none is dropped, which takes an all-gather.
    """
    batch = [tuple(jax.tree.leaves(axes)) for axes in operands.row_sharding()]
    for x in operands.avals.values():
        for name in _core_axes(operands, x):
            for axis, size in enumerate(x.shape[: operands.batch_rank]):
                shards = math.prod(mesh.shape[other] for other in (*batch[axis], name))
                if size not in (0, 1) and size % shards == 0 and name not in jax.tree.leaves(batch):
                    batch[axis] += (name,)
    return batch
