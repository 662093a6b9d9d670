"""Shuffles 32-bit values themselves, which spares a GPU the gather by their indices."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jaxfix._backend import host
from jaxfix._common.keys import SEED, seed_operands
from jaxfix._jax import Kernel, Operands, Result, Workspace, with_shortcut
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
    seeds = seed_operands(op, key, ())
    return _permute(*(seeds[name] for name in SEED), x)


def _by_indices(*operands: Array) -> Array:
    *seeds, x = operands
    sizes = {"n": len(x), "draws": len(x), "dtype": np.dtype(np.int32)}
    (order,) = RANDPERM(**dict(zip(SEED, seeds, strict=True)), **sizes)
    return x.at[order].get(
        mode="promise_in_bounds", wrap_negative_indices=False, unique_indices=True
    )


def _by_values(*operands: Array) -> Array:
    return _PERMUTE(**dict(zip([*SEED, "values"], operands, strict=True)))[0]


def _results(operands: Operands, **_: Any) -> list[Result]:
    return [Result(operands.core("values"), operands.avals["values"].dtype)]


def _workspaces(operands: Operands, **_: Any) -> list[Workspace]:
    (n,) = operands.core("values")
    return [Workspace(host.randperm_workspace(n, n))]


_PERMUTE = Kernel("permute", SEED | {"values": 1}, _results, _workspaces)
_permute = with_shortcut("permutation", _by_indices, _by_values)
