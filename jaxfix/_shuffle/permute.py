"""Shuffles 32-bit values themselves, which spares a GPU the gather by their indices."""

import jax
import numpy as np
from jax import Array

from jaxfix._backend import host
from jaxfix._common.keys import seed_operands
from jaxfix._jax import Kernel, with_shortcut
from jaxfix._shuffle.randperm import RANDPERM


def can_permute(x: Array) -> bool:
    meshes = jax.typeof(x).sharding.mesh, jax.sharding.get_abstract_mesh()
    return (
        x.ndim == 1
        and len(x) > host.shuffle_leaf
        and x.dtype in (np.float32, np.int32, np.uint32)
        and all(mesh.empty for mesh in meshes)
    )


def permute(op: str, key: Array, x: Array) -> Array:
    """`x[randperm(key, len(x))]`."""
    return _permute(*seed_operands(op, key, ()).values(), x)


def _by_indices(key: Array, position: Array, x: Array) -> Array:
    (order,) = RANDPERM(
        key=key, position=position, n=len(x), draws=len(x), dtype=np.dtype(np.int32)
    )
    return x.at[order].get(
        mode="promise_in_bounds", wrap_negative_indices=False, unique_indices=True
    )


def _by_values(key: Array, position: Array, x: Array) -> Array:
    return _PERMUTE(key=key, position=position, values=x)[0]


_PERMUTE = Kernel("permute", lambda key, position, values: [_by_indices(key, position, values)])
_permute = with_shortcut("permutation", _by_indices, _by_values)
