"""The types of a kernel's operands and results.

Each is `(*batch, *core)`. Batch axes broadcast, and a kernel reads an operand of size 1 on such an
axis as it is. A scalar core reaches the kernel as one axis of size 1.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec

Aval = Any  # jax.core.ShapedArray
Shape = tuple[int, ...]


class Result(NamedTuple):
    """The core shape and dtype of a result.

    Its core is whole on each device, unless it is `sharded_as` that of a named operand.
    """

    core: Shape
    dtype: Any
    weak_type: bool = False
    sharded_as: str | None = None


class Workspace(NamedTuple):
    """A CUDA kernel's scratch: `size` bytes for each row of the named operands, or else of all."""

    size: int
    operands: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class Operands:
    """A call's operands by name. All have `batch_rank` batch axes."""

    avals: dict[str, Aval]
    batch_rank: int

    def dtype(self, name: str) -> np.dtype:
        return self.avals[name].dtype

    def core(self, name: str) -> Shape:
        return self.avals[name].shape[self.batch_rank :]

    def only(self, names: Sequence[str]) -> "Operands":
        """The named operands, or with no names all."""
        return Operands({name: self.avals[name] for name in names or self.avals}, self.batch_rank)

    def rows(self) -> Shape:
        """What the batch axes broadcast to."""
        return lax.broadcast_shapes(*(x.shape[: self.batch_rank] for x in self.avals.values()))

    def row_sharding(self) -> list[Any]:
        """The explicit mesh axes of each batch axis."""
        spec = []
        for axis in range(self.batch_rank):
            names = {x.sharding.spec[axis] for x in self.avals.values()} - {None}
            if len(names) > 1:
                types = " and ".join(f"{name} of type {x}" for name, x in self.avals.items())
                raise ValueError(
                    f"{types} are sharded differently on axis {axis}. "
                    "Use jax.sharding.reshard to make them agree."
                )
            spec.append(names.pop() if names else None)
        return spec

    def type_of(self, result: Result) -> Aval:
        """The type of a result with a core for each row."""
        core = result.core or (1,)
        template = max(self.avals.values(), key=lambda x: not x.sharding.mesh.empty)
        rows, within = self.row_sharding(), [None] * len(core)
        if result.sharded_as:
            own = self.avals[result.sharded_as].sharding.spec[self.batch_rank :]
            # A mesh axis can split only one axis of an array.
            if set(jax.tree.leaves(own)).isdisjoint(jax.tree.leaves(rows)):
                within = list(own)
        spec = PartitionSpec(*rows, *within)
        return template.update(
            shape=(*self.rows(), *core),
            dtype=np.dtype(result.dtype),
            weak_type=result.weak_type,
            sharding=NamedSharding(template.sharding.mesh, spec),
        )


def broadcast_as(x: Array, aval: Aval) -> Array:
    if aval.sharding.mesh.empty or not aval.sharding.mesh.explicit_axes:
        return jnp.broadcast_to(x, aval.shape)
    return jnp.broadcast_to(x, aval.shape, out_sharding=aval.sharding)
