"""`jax.random.choice`."""

import functools
import math
from collections.abc import Sequence
from typing import Any, SupportsIndex

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxfix._common.arguments import (
    MAX_SIZE,
    as_axis,
    as_shape,
    static_flag,
    static_size,
)
from jaxfix._common.dtypes import index_dtype
from jaxfix._common.errors import explained
from jaxfix._common.keys import Key, as_key
from jaxfix._dropins.arrays import array_or_size, take
from jaxfix._jax import one_dispatch
from jaxfix._sampling.faults import checked
from jaxfix._sampling.multinomial import draw, require_enough_classes
from jaxfix._sampling.weights import as_weights
from jaxfix._shuffle.randperm import MAX_ELEMENTS, bounded_integers, shuffle


@one_dispatch("a", "axis")
def choice(
    key: Key,
    a: int | ArrayLike,
    shape: Sequence[SupportsIndex] = (),
    replace: bool = True,
    p: ArrayLike | None = None,
    axis: int = 0,
    mode: str | None = None,
    *,
    check: bool | None = None,
) -> Array:
    """`jax.random.choice` with the right odds and no modulo bias.

    Args:
      key: One key. Under `vmap`, an unmapped key gives every row the same random numbers.
      a: An array to draw from along `axis`, or a static integer that stands for `arange(a)`.
      shape: The shape of the draws.
      replace: If false, the draws are distinct; without `p` they then cost O(draws).
      p: A weight for each entry of `a`. They need not sum to 1.
      axis: The axis of `a` to draw along.
      mode: Accepted, and has no effect.
      check: As in `multinomial`. With `False`, an array gives `jnp.take`'s fill value for -1.

    Returns:
      The draws, with `shape` in place of `axis`. They differ from JAX's for the same key.

    >>> p = jnp.array([0.0, 0.0, 1e-40])
    >>> print(jaxfix.choice(jax.random.key(0), jnp.array([10, 20, 30]), (2,), p=p))
    [30 30]
    """
    op = "choice"
    key, a = as_key(op, key, batched=False), array_or_size(op, "a", a)
    replace = static_flag(op, "replace", replace)
    if not isinstance(shape, Sequence):
        raise TypeError(f"{op} needs a sequence for shape, got {shape!r}. Pass a tuple.")
    sizes = as_shape(op, shape)
    draws = static_size(op, "number of draws in shape", math.prod(sizes), MAX_SIZE)
    gathers = np.ndim(a) > 0
    if gathers:
        axis = as_axis(op, axis, np.ndim(a))
        size: Any = np.shape(a)[axis]
    else:
        with explained(f"{op} needs an array or an integer for a:"):
            size = int(a)  # type: ignore[arg-type]
    n = static_size(op, "a", size, MAX_SIZE)
    if draws == 0:
        empty = (*np.shape(a)[:axis], *sizes, *np.shape(a)[axis + 1 :]) if gathers else sizes
        return _empty(empty, jax.dtypes.result_type(a))
    if n == 0:
        raise ValueError(f"{op} needs a of at least 1 to make {draws} draws, got 0")
    dtype = index_dtype(op, "a", n, None)
    if not replace:
        require_enough_classes(op, "shape", draws, n)

    if p is not None:
        p = as_weights(op, "p", p, draws, log=False)
        if np.shape(p) != (n,):
            raise ValueError(f"{op} needs p of shape ({n},), got {np.shape(p)}")
        indices, faults = draw(op, key, p, draws, replace, dtype)
        indices = checked(op, indices, faults, check, log=False)
    elif replace:
        indices = bounded_integers(op, key, n, draws, dtype)
    else:
        indices = shuffle(
            op, key, n, static_size(op, "number of draws", draws, MAX_ELEMENTS), dtype
        )
    indices = indices.reshape(sizes)
    return take(a, indices, axis, False) if gathers else indices


@functools.partial(jax.jit, static_argnames=("shape", "dtype"), inline=True)
def _empty(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Outside `jit`, the zero would be a transfer from the host."""
    return jnp.zeros(shape, dtype)
