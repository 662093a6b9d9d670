"""`categorical`, `choice` and `permutation`, with the arguments and result types of JAX's own."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxfix._arguments import (
    MAX_SIZE,
    as_axis,
    as_operand,
    as_weights,
    default_int,
    index_dtype,
    static_size,
)
from jaxfix._faults import checked
from jaxfix._keys import as_key
from jaxfix._multinomial import draw, require_enough_classes
from jaxfix._randperm import MAX_ELEMENTS, bounded_integers, shuffle


def categorical(
    key: Array,
    logits: ArrayLike,
    axis: int = -1,
    shape: Sequence[int] | None = None,
    replace: bool = True,
    mode: str | None = None,
    *,
    out_sharding: Any = None,
    check: bool | None = None,
) -> Array:
    """`jax.random.categorical` with the right odds, in memory that is never classes x draws.

    Args:
      key: One key. Under `vmap`, an unmapped key gives every row the same random numbers.
      logits: Unnormalised log-probabilities, of any real dtype. -inf excludes a class.
      axis: The axis of the classes.
      shape: The result's shape. It ends in one that the other axes of `logits` broadcast to.
      replace: If false, the draws along the leading axes of `shape` are distinct.
      mode: Accepted, and has no effect.
      out_sharding: The result's sharding, under an explicit mesh.
      check: As in `multinomial`.

    Returns:
      Indices of that shape, with JAX's dtype. The draws differ from JAX's for the same key.

    A bad row gives -1 under `jit`, and -1 used as an index selects the last element.

    >>> print(jaxfix.categorical(jax.random.key(0), jnp.array([-jnp.inf, 2.0]), shape=(3,)))
    [1 1 1]
    """
    op = "categorical"
    logits = as_weights(op, "logits", logits, 1, axis=axis)
    sizes = list(np.shape(logits))
    axis = as_axis(op, axis, len(sizes))
    classes, batch = sizes.pop(axis), tuple(sizes)
    shape = batch if shape is None else _as_shape(op, shape)
    split = len(shape) - len(batch)
    if split < 0 or any(m not in (1, n) for m, n in zip(batch, shape[split:], strict=True)):
        raise ValueError(f"{op} needs a shape that rows of shape {batch} broadcast to, got {shape}")
    if not replace:
        require_enough_classes(op, "shape", math.prod(shape[:split]), classes)
    indices, faults = _categorical(
        as_key(op, key, batched=False), logits, axis, shape, bool(replace)
    )
    return _resharded(checked(op, indices, faults, check, log=True), out_sharding)


@functools.partial(jax.jit, static_argnames=("axis", "shape", "replace"), inline=True)
def _categorical(
    key: Array, logits: Array, axis: int, shape: tuple[int, ...], replace: bool
) -> tuple[Array, Array]:
    split = len(shape) - (logits.ndim - 1)
    logits, draws = jnp.moveaxis(logits, axis, -1), math.prod(shape[:split])
    dtype = default_int() if replace else np.dtype(np.int32)  # JAX's come from argmax and top_k.
    if replace and jax.export.is_symbolic_dim(draws):
        indices, faults = draw("categorical", key, logits, 1, True, dtype, log=True, rows=shape)
        return indices[..., 0], faults
    draws = static_size("categorical", "number of draws", draws, MAX_SIZE)
    indices, faults = draw(
        "categorical", key, logits, draws, replace, dtype, log=True, rows=shape[split:]
    )
    return jnp.moveaxis(indices, -1, 0).reshape(shape), faults


def choice(
    key: Array,
    a: int | ArrayLike,
    shape: Sequence[int] = (),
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
      check: As in `multinomial`.

    Returns:
      The draws, with `shape` in place of `axis`. They differ from JAX's for the same key.

    With a bad `p` under `jit`, an integer `a` gives -1, which as an index selects the last
    element, and an array gives `jnp.take`'s fill value.

    >>> p = jnp.array([0.0, 0.0, 1e-40])
    >>> print(jaxfix.choice(jax.random.key(0), jnp.array([10, 20, 30]), (2,), p=p))
    [30 30]
    """
    op = "choice"
    key, a = as_key(op, key, batched=False), as_operand(op, "a", a)
    if not isinstance(shape, Sequence):
        raise TypeError(f"{op} needs a sequence for shape, got {shape!r}")
    shape = _as_shape(op, shape)
    draws = static_size(op, "number of draws", math.prod(shape), MAX_SIZE)
    gathers = np.ndim(a) > 0
    if gathers:
        axis = as_axis(op, axis, np.ndim(a))
        size: Any = np.shape(a)[axis]
    else:
        size = a if isinstance(a, jax.core.Tracer) else int(a)  # type: ignore[arg-type]
    n = static_size(op, "a", size, MAX_SIZE)
    if draws == 0:
        empty = (*np.shape(a)[:axis], *shape, *np.shape(a)[axis + 1 :]) if gathers else shape
        return jnp.zeros(empty, jax.dtypes.result_type(a))
    if n == 0:
        raise ValueError(f"{op} needs a of at least 1 to make {draws} draws, got 0")
    dtype = index_dtype(op, "a", n, None)
    if not replace:
        require_enough_classes(op, "shape", draws, n)

    if p is not None:
        p = as_weights(op, "p", p, draws)
        if np.shape(p) != (n,):
            raise ValueError(f"{op} needs p of shape ({n},), got {np.shape(p)}")
        indices, faults = draw(op, key, p, draws, bool(replace), dtype)
        indices = checked(op, indices, faults, check, log=False)
    elif replace:
        indices = bounded_integers(op, key, n, draws, dtype)
    else:
        indices = shuffle(
            op, key, n, static_size(op, "number of draws", draws, MAX_ELEMENTS), dtype
        )
    indices = indices.reshape(shape)
    return _take(a, indices, axis, False) if gathers else indices


def permutation(
    key: Array,
    x: int | ArrayLike,
    axis: int = 0,
    independent: bool = False,
    *,
    out_sharding: Any = None,
) -> Array:
    """`jax.random.permutation`, exactly uniform and with no sort. It is differentiable in `x`.

    Args:
      key: One key. Under `vmap`, an unmapped key gives every row the same order.
      x: An array to shuffle along `axis`, or a static integer that stands for `arange(x)`.
      axis: The axis to shuffle along.
      independent: Whether each vector along `axis` gets an order of its own.
      out_sharding: The result's sharding, under an explicit mesh.

    Returns:
      The shuffled array. The order differs from JAX's for the same key, and a negative `x` is
      refused, where JAX returns an empty array.

    >>> print(jnp.sort(jaxfix.permutation(jax.random.key(0), jnp.array([30, 10, 20]))))
    [10 20 30]
    """
    op = "permutation"
    key, x = as_key(op, key, batched=False), as_operand(op, "x", x)
    axis = as_axis(op, axis, np.ndim(x) or 1)
    if np.ndim(x) == 0:
        n = static_size(op, "x", x, MAX_ELEMENTS)
        return _resharded(shuffle(op, key, n, n, default_int()), out_sharding)
    static_size(op, f"size of axis {axis} of x", np.shape(x)[axis], MAX_ELEMENTS)
    return _resharded(_permute(key, x, axis, bool(independent)), out_sharding)


@functools.partial(jax.jit, static_argnames=("axis", "independent"), inline=True)
def _permute(key: Array, x: Array, axis: int, independent: bool) -> Array:
    n, others = x.shape[axis], x.shape[:axis] + x.shape[axis + 1 :]
    rows = others if independent else ()
    order = shuffle("permutation", key, n, n, np.dtype(np.int32), rows)
    if not rows:
        return _take(x, order, axis, True)
    x = jnp.moveaxis(x, axis, -1)
    order = _resharded(order, _explicit_sharding(x, len(rows), [None]))
    # Unlike take_along_axis, this can state its result's sharding.
    take: Callable[..., Array] = functools.partial(_take, axis=0, unique=True)
    for _ in rows:
        take = jax.vmap(take)
    return jnp.moveaxis(take(x, order), -1, axis)


@functools.partial(jax.jit, static_argnames=("axis", "unique"), inline=True)
def _take(x: Array, indices: Array, axis: int, unique: bool) -> Array:
    """`jnp.take`, where -1 takes the fill value."""
    return (
        jnp.asarray(x)
        .at[(slice(None),) * axis + (indices,)]
        .get(
            mode="promise_in_bounds" if unique else "fill",
            wrap_negative_indices=False,
            unique_indices=unique,
            out_sharding=_explicit_sharding(x, axis, None if unique else [None] * indices.ndim),
        )
    )


def _as_shape(op: str, shape: Any) -> tuple[Any, ...]:
    sizes = shape if np.iterable(shape) else (shape,)
    return tuple(
        size if jax.export.is_symbolic_dim(size) else static_size(op, "shape", size, MAX_SIZE)
        for size in sizes
    )


def _explicit_sharding(x: Array, axis: int, instead: list[None] | None) -> Any:
    """Under an explicit mesh, the sharding of `x`, with the axes `instead` in place of `axis`."""
    own = jax.typeof(x).sharding
    mesh = jax.sharding.get_abstract_mesh() if own.mesh.empty else own.mesh
    if not mesh.explicit_axes:
        return None
    spec = list(own.spec)
    if instead is not None:
        spec[axis : axis + 1] = instead
    return jax.NamedSharding(mesh, jax.P(*spec))


def _resharded(x: Array, sharding: Any) -> Array:
    return x if sharding is None else jax.sharding.reshard(x, sharding)
