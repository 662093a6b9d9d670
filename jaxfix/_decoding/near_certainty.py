"""A normaliser that keeps its relative precision as one class takes nearly all the mass.

A token's own gradient is 1 - p. The kernels sum integer masses, which lose the classes that are far
below the top, so the rows where that matters are summed again in floats.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxfix._decoding import masks
from jaxfix._decoding.kept_set import KeptSet
from jaxfix._jax import Target, by_target

# A class whose log-probability is above -LONE has over half the mass, by a safe margin.
LONE = 0.5

# The logits that one step reads: few enough for a CPU's cache, or enough to hide a GPU's wait.
_STEP = {"cpu": 2**15, "cuda": 2**25}


def precise_log_total(
    logits: Array, temperature: Array, mask: Array | None, kept: KeptSet, filters: int
) -> Array:
    """`kept.log_total`, to a relative 2^-17."""
    return (_filtered if filters else _unfiltered)(kept.log_total, logits, temperature, mask, kept)


def _precise(filters: int, target: Target, log_total: Array, *operands: Any) -> Array:
    logits, rows = operands[0], log_total.shape[:-1]
    count, classes = math.prod(rows), logits.shape[-1]
    group = max(_STEP.get(str(target.platform), 0) // classes, 1)
    # Picking rows would move them between devices.
    whole = target.platform is None or target.is_partitioned or jax.export.is_symbolic_dim(count)
    if whole or count <= group:
        return _summed_again(filters, *operands)

    # A kernel's sum is off by at most 2^-41 for each tile, and 2^-33 within the top's tile.
    kept = operands[-1]
    is_coarse = ((log_total < (classes + 2**17) * 2.0**-32) & (kept.floor < kept.top)).ravel()
    (order,) = jnp.nonzero(is_coarse, size=count)

    def step(i: Array, totals: Array) -> Array:
        index = jnp.unravel_index(lax.dynamic_slice_in_dim(order, i * group, group), rows)
        # Or XLA may widen all the logits before the loop.
        arrays, index = lax.optimization_barrier((operands, index))
        picked = jax.tree.map(lambda x: x.at[index].get(mode="clip"), arrays)
        return totals.at[index].set(_summed_again(filters, *picked))

    return lax.fori_loop(0, -(-is_coarse.sum() // group), step, log_total)


def _summed_again(
    filters: int, logits: Array, temperature: Array, mask: Array | None, kept: KeptSet
) -> Array:
    x, scale = masks.applied(mask, logits.astype(kept.levels.dtype)), kept.scale(temperature)
    depths, has_mass = scale.depths(x, filters)
    total = jnp.where(has_mass & (x < kept.top), jnp.exp(depths), 0).sum(axis=-1, keepdims=True)
    return jnp.where(kept.log_total < 1.2 * LONE, jnp.log1p(total), kept.log_total)


_unfiltered = by_target("log_total", functools.partial(_precise, 0))
_filtered = by_target("filtered_log_total", functools.partial(_precise, 1))
