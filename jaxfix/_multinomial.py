"""Weighted sampling, with and without replacement."""

import functools
import math
from typing import Any, SupportsIndex

import jax
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxfix._arguments import (
    MAX_SIZE,
    as_dtype,
    as_weights,
    index_dtype,
    kernel_index_dtype,
    readable,
    require_addressable,
    static_flag,
    static_size,
)
from jaxfix._backend import Method, host
from jaxfix._faults import checked
from jaxfix._keys import Key, as_key, seed_operands
from jaxfix._primitive import Aval, Kernel, Result, Workspace, rows_of_zeros


def multinomial(
    key: Key,
    weights: ArrayLike,
    num_samples: SupportsIndex,
    replacement: bool = False,
    *,
    dtype: DTypeLike | None = None,
    check: bool | None = None,
) -> Array:
    """Draws class indices in proportion to `weights`. A class of weight 0 is never drawn.

    This returns indices, as `torch.multinomial` does; `jax.random.multinomial` returns counts.

    Args:
      key: A key, or a batch of keys that broadcasts against the rows. Rows under one key are
        independent. Under `vmap`, an unmapped key gives every row the same random numbers.
      weights: `[..., classes]`, finite and not negative, of any real dtype. They need not sum to 1.
      num_samples: The draws for each row. Static.
      replacement: Whether a class may be drawn again. If not, the draws come in the order made.
      dtype: A signed integer type that holds every class. It never changes the draws.
      check: What a row with bad weights or too few positive ones does. `None` raises `ValueError`,
        but under `jit` or `vmap` gives -1; `True` always raises; `False` always gives -1.

    Returns:
      `[..., num_samples]` indices, by default of JAX's default integer type.

    Beware that -1, used as an index, selects the last element.

    >>> weights = jnp.array([0.0, 10.0, 3.0, 0.0])
    >>> print(jnp.sort(jaxfix.multinomial(jax.random.key(0), weights, 2)))
    [1 2]
    """
    op = "multinomial"
    draws = static_size(op, "num_samples", num_samples, MAX_SIZE)
    weights = as_weights(op, "weights", weights, draws, log=False)
    replacement = static_flag(op, "replacement", replacement)
    classes = np.shape(weights)[-1]
    if as_dtype(op, dtype).kind != "i":
        raise TypeError(f"{op} needs a signed integer dtype, got {as_dtype(op, dtype)}")
    chosen = index_dtype(op, "classes", classes, dtype)
    if not replacement:
        require_enough_classes(op, "num_samples", draws, classes)
    indices, faults = draw(op, as_key(op, key), weights, draws, replacement, chosen)
    return checked(op, indices, faults, check, log=False)


def require_enough_classes(op: str, name: str, draws: int, classes: int) -> None:
    if draws > classes:
        raise ValueError(
            f"{op} cannot make {draws} distinct draws ({name}) from {classes} classes. "
            "Draw fewer, or with replacement."
        )


@functools.partial(
    jax.jit, static_argnames=("op", "draws", "replacement", "dtype", "log", "rows"), inline=True
)
def draw(
    op: str,
    key: Array,
    weights: Array,
    draws: int,
    replacement: bool,
    dtype: np.dtype,
    *,
    log: bool = False,
    rows: tuple[int, ...] | None = None,
) -> tuple[Array, Array]:
    """Indices and fault codes. The weights' leading axes broadcast to `rows`, if given."""
    seeds = seed_operands(op, key, weights.shape[:-1] if rows is None else rows)
    if draws == 0:
        return no_draws(*seeds, weights, dtype=dtype)
    batch = lax.broadcast_shapes(*(x.shape[:-1] for x in seeds))
    require_addressable(op, (*batch, draws), kernel_index_dtype(dtype))
    # A lone draw cannot repeat, and is cheaper with replacement.
    kernel = _MULTINOMIAL if replacement or draws == 1 else _MULTINOMIAL_DISTINCT
    indices, faults = kernel(
        *seeds, readable(weights, log=log), draws=draws, dtype=kernel_index_dtype(dtype), log=log
    )
    return indices.astype(dtype), faults


def no_draws(*operands: Array, dtype: np.dtype) -> tuple[Array, Array]:
    indices, faults = (rows_of_zeros(operands, r) for r in draws_and_faults(draws=0, dtype=dtype))
    return indices, faults


def draws_and_faults(*avals: Aval, draws: int, dtype: np.dtype, **params: Any) -> list[Result]:
    return [Result(draws, dtype), Result(1, np.uint8)]


def distribution_workspace(
    *avals: Aval,
    draws: int,
    method: int = Method.INDEPENDENT.value,
    filters: int = 0,
    **params: Any,
) -> list[Workspace]:
    """A workspace for each distribution. The operands after the two seeds make one up."""
    rows = lax.broadcast_shapes(*(x.shape[:-1] for x in avals))
    own = lax.broadcast_shapes(*(x.shape[:-1] for x in avals[2:]))
    lookups = draws * math.prod(n for n, m in zip(rows, own, strict=True) if m == 1)
    if jax.export.is_symbolic_dim(lookups):
        lookups = MAX_SIZE
    size = host.multinomial_workspace(avals[2].shape[-1], lookups, method, filters != 0)
    return [Workspace(size, slice(2, None))]


def _race_workspace(*avals: Aval, draws: int, **params: Any) -> list[Workspace]:
    return [Workspace(host.multinomial_distinct_workspace(avals[2].shape[-1], draws))]


_MULTINOMIAL = Kernel("multinomial", draws_and_faults, distribution_workspace, ["log"])
_MULTINOMIAL_DISTINCT = Kernel("multinomial_distinct", draws_and_faults, _race_workspace, ["log"])
