"""The kernels of a table. Each takes its leaves by name, already checked.

Users save the leaves, so this format never changes. A row is cut into t tiles of 512 classes, and a
tile into 32 runs of 16. Each leaf has the rows' axes and then the one given here. All but the
weights are uint32, and a 64-bit number is two words, the low one first.

- weights, [classes]: the weights or logits.
- run_ends, [64 t]: each tile's running sum of integer masses at the end of each run. Its largest
  value has a mass from 2^41 to 2^42. A bad or empty tile has zeros.
- tiles, [4 t]: each tile's mass, then the rank of its largest value, both 64-bit. A rank is the
  float32's or float64's bits, ordered as an unsigned integer, with bad values highest.
- tile_ends, [2 t]: the running sum of the tiles' masses, on the scale of the row's largest value
  and shifted down to fit. A bad or empty row has zeros.
- scale, [2], or [3] for float64: that shift, then the row's highest rank.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._backend import host
from jaxfix._common.dtypes import kernel_index_dtype
from jaxfix._common.errors import require_addressable
from jaxfix._common.keys import seed_operands
from jaxfix._common.narrowing import narrowed
from jaxfix._jax import Kernel, Result, rows_of_zeros
from jaxfix._plain import table
from jaxfix._sampling.draws import no_draws

SUMS = ("run_ends", "tiles", "tile_ends", "scale")
LEAVES = ("weights", *SUMS)

Leaves = dict[str, Array]


def sum_sizes(classes: int, dtype: np.dtype) -> dict[str, int]:
    """The uint32 words that each of `SUMS` has for a row."""
    return dict(zip(SUMS, host.table_words(classes, dtype == np.float64), strict=True))


@functools.partial(jax.jit, static_argnames="log", inline=True)
def build(weights: Array, log: bool) -> list[Array]:
    weights = lax.stop_gradient(weights)
    sharding = jax.typeof(weights).sharding
    if sharding.spec[-1] is not None:  # Gathered once, or else every draw would move whole rows.
        weights = jax.sharding.reshard(weights, sharding.update(spec=jax.P(*sharding.spec[:-1])))
    sizes, operands = sum_sizes(weights.shape[-1], weights.dtype), {"weights": weights}
    if weights.shape[-1] > 0:
        return [weights, *_BUILD(**operands, **sizes, log=log)]
    return [weights, *(rows_of_zeros(operands, Result((n,), np.uint32)) for n in sizes.values())]


@functools.partial(jax.jit, static_argnames=("op", "draws", "method", "dtype", "log"), inline=True)
def sample(
    op: str, key: Array, leaves: Leaves, draws: int, method: int, dtype: np.dtype, log: bool
) -> tuple[Array, Array]:
    seeds = seed_operands(op, key, leaves["weights"].shape[:-1])
    if draws == 0:
        indices, faults = no_draws(seeds | leaves, dtype)
        return indices, faults[..., None]
    rows = lax.broadcast_shapes(*(x.shape[:-1] for x in seeds.values()))
    wide = kernel_index_dtype(dtype)
    require_addressable(op, (*rows, draws), wide)
    indices, faults = _SAMPLE(
        **seeds, **_readable(leaves), draws=draws, reports=draws, method=method, dtype=wide, log=log
    )
    return indices.astype(dtype), faults


@functools.partial(jax.jit, static_argnames="log", inline=True)
def update(leaves: Leaves, indices: Array, values: Array, log: bool) -> list[Array]:
    weights = leaves["weights"]
    if weights.shape[-1] == 0:
        empty = rows_of_zeros({"indices": indices} | leaves, Result((0,), weights.dtype))
        return build(empty, log)
    values = narrowed(lax.stop_gradient(values), weights.dtype)
    values = jnp.broadcast_to(values, (*values.shape[:-1], indices.shape[-1]))
    return _SET(indices=_as_signed(indices), values=values, **_readable(leaves), log=log)


@functools.partial(jax.jit, static_argnames="log", inline=True)
def probability(leaves: Leaves, indices: Array, log: bool) -> Array:
    if leaves["weights"].shape[-1] == 0:
        result = Result(indices.shape[-1:], np.float32)
        return jnp.full_like(rows_of_zeros({"indices": indices} | leaves, result), np.nan)
    return _PROBABILITY(indices=_as_signed(indices), **_readable(leaves), log=log)[0]


def _readable(leaves: Leaves) -> Leaves:
    return leaves | {"weights": lax.stop_gradient(leaves["weights"])}


def _as_signed(indices: Array) -> Array:
    """An unsigned index that this wraps is outside every row, and becomes negative."""
    return indices.astype(kernel_index_dtype(indices.dtype))


_BUILD = Kernel("table_build", table.build)
_SAMPLE = Kernel("table_sample", table.sample)
_SET = Kernel("table_set", table.update)
_PROBABILITY = Kernel("table_probability", table.probability)
