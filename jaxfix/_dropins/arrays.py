"""Gathers from the arrays that are drawn from, and shards the results."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._common.arguments import (
    as_operand,
    static_value,
)
from jaxfix._common.errors import explained
from jaxfix._common.narrowing import refuse_wrapping


@functools.partial(jax.jit, static_argnames=("axis", "unique"), inline=True)
def take(x: Array, indices: Array, axis: int, unique: bool) -> Array:
    """`jnp.take`, where -1 takes the fill value."""
    return (
        jnp.asarray(x)
        .at[(slice(None),) * axis + (indices,)]
        .get(
            mode="promise_in_bounds" if unique else "fill",
            wrap_negative_indices=False,
            unique_indices=unique,
            out_sharding=explicit_sharding(x, axis, None if unique else [None] * indices.ndim),
        )
    )


def array_or_size(op: str, name: str, x: Any) -> Any:
    """An array to gather from, or the static scalar that stands for `arange`."""
    if not jax.export.is_symbolic_dim(x):
        x = as_operand(op, name, x)
        if np.ndim(x):
            refuse_wrapping(op, name, x)
            return x
    return static_value(op, name, x)


def explicit_sharding(x: Array, axis: int, instead: list[None] | None) -> Any:
    """Under an explicit mesh, the sharding of `x`, with the axes `instead` in place of `axis`."""
    own = jax.typeof(x).sharding
    mesh = jax.sharding.get_abstract_mesh() if own.mesh.empty else own.mesh
    if not mesh.explicit_axes:
        return None
    spec = list(own.spec)
    if instead is not None:
        spec[axis : axis + 1] = instead
    return jax.NamedSharding(mesh, jax.P(*spec))


def resharded(op: str, x: Array, sharding: Any) -> Array:
    if sharding is None:
        return x
    with explained(f"{op} needs an out_sharding that fits its result, on an explicit mesh."):
        return jax.sharding.reshard(x, sharding)
