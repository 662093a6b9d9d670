"""`categorical`, `choice` and `permutation`, with the arguments and result types of JAX's own."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from jaxfix._arguments import (
    MAX_SIZE,
    as_axis,
    as_operand,
    as_weights,
    default_int,
    index_dtype,
    static_flag,
    static_size,
    static_value,
)
from jaxfix._errors import explained
from jaxfix._faults import checked
from jaxfix._keys import Key, as_key
from jaxfix._multinomial import draw, require_enough_classes
from jaxfix._narrowing import refuse_wrapping
from jaxfix._randperm import MAX_ELEMENTS, bounded_integers, shuffle


def categorical(
    key: Key,
    logits: ArrayLike,
    axis: int = -1,
    shape: SupportsIndex | Sequence[SupportsIndex] | None = None,
    replace: bool = True,
    mode: str | None = None,
    *,
    out_sharding: NamedSharding | PartitionSpec | None = None,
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
    logits = as_weights(op, "logits", logits, 1, log=True, axis=axis)
    replace = static_flag(op, "replace", replace)
    sizes = list(np.shape(logits))
    axis = as_axis(op, axis, len(sizes))
    classes, batch = sizes.pop(axis), tuple(sizes)
    whole = batch if shape is None else _as_shape(op, shape)
    split = len(whole) - len(batch)
    if split < 0 or any(m not in (1, n) for m, n in zip(batch, whole[split:], strict=True)):
        raise ValueError(f"{op} needs a shape that rows of shape {batch} broadcast to, got {whole}")
    if not replace:
        draws = static_size(op, "number of draws in shape", math.prod(whole[:split]), MAX_SIZE)
        require_enough_classes(op, "shape", draws, classes)
    indices, faults = _categorical(as_key(op, key, batched=False), logits, axis, whole, replace)
    return _resharded(op, checked(op, indices, faults, check, log=True), out_sharding)


@functools.partial(jax.jit, static_argnames=("axis", "shape", "replace"), inline=True)
def _categorical(
    key: Array, logits: Array, axis: int, shape: tuple[int, ...], replace: bool
) -> tuple[Array, Array]:
    split = len(shape) - (logits.ndim - 1)
    logits, draws = jnp.moveaxis(logits, axis, -1), math.prod(shape[:split])
    dtype = default_int() if replace else np.dtype(np.int32)  # JAX's come from argmax and top_k.
    # A symbolic count may turn out to be 0, which a kernel refuses.
    asked = jax.core.max_dim(draws, 1) if jax.export.is_symbolic_dim(draws) else draws
    indices, faults = draw(
        "categorical", key, logits, asked, replace, dtype, log=True, rows=shape[split:]
    )
    if asked != draws:
        indices = jax.lax.slice_in_dim(indices, 0, draws, axis=-1)
    return jnp.moveaxis(indices, -1, 0).reshape(shape), faults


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
    key, a = as_key(op, key, batched=False), _array_or_size(op, "a", a)
    replace = static_flag(op, "replace", replace)
    if not isinstance(shape, Sequence):
        raise TypeError(f"{op} needs a sequence for shape, got {shape!r}. Pass a tuple.")
    sizes = _as_shape(op, shape)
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
    return _take(a, indices, axis, False) if gathers else indices


@functools.partial(jax.jit, static_argnames=("shape", "dtype"), inline=True)
def _empty(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Outside `jit`, the zero would be a transfer from the host."""
    return jnp.zeros(shape, dtype)


def permutation(
    key: Key,
    x: int | ArrayLike,
    axis: int = 0,
    independent: bool = False,
    *,
    out_sharding: NamedSharding | PartitionSpec | None = None,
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
    key, x = as_key(op, key, batched=False), _array_or_size(op, "x", x)
    axis = as_axis(op, axis, np.ndim(x) or 1)
    if np.ndim(x) == 0:
        n = static_size(op, "x", x, MAX_ELEMENTS)
        return _resharded(op, shuffle(op, key, n, n, default_int()), out_sharding)
    static_size(op, f"size of axis {axis} of x", np.shape(x)[axis], MAX_ELEMENTS)
    independent = static_flag(op, "independent", independent)
    return _resharded(op, _permute(key, x, axis, independent), out_sharding)


@functools.partial(jax.jit, static_argnames=("axis", "independent"), inline=True)
def _permute(key: Array, x: Array, axis: int, independent: bool) -> Array:
    n, others = x.shape[axis], x.shape[:axis] + x.shape[axis + 1 :]
    rows = others if independent else ()
    order = shuffle("permutation", key, n, n, np.dtype(np.int32), rows)
    if not rows:
        return _take(x, order, axis, True)
    x = jnp.moveaxis(x, axis, -1)
    order = _resharded("permutation", order, _explicit_sharding(x, len(rows), [None]))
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


def _array_or_size(op: str, name: str, x: Any) -> Any:
    """An array to gather from, or the static scalar that stands for `arange`."""
    if not jax.export.is_symbolic_dim(x):
        x = as_operand(op, name, x)
        if np.ndim(x):
            refuse_wrapping(op, name, x)
            return x
    return static_value(op, name, x)


def _as_shape(op: str, shape: Any) -> tuple[Any, ...]:
    if isinstance(shape, Array):
        shape = static_value(op, "shape", shape)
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


def _resharded(op: str, x: Array, sharding: Any) -> Array:
    if sharding is None:
        return x
    with explained(f"{op} needs an out_sharding that fits its result, on an explicit mesh."):
        return jax.sharding.reshard(x, sharding)
