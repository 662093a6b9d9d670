"""Turns `jax.random` keys into the two operands that seed each row's stream."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._common.errors import explained
from jaxfix._jax import row_major_index

Key = Array | np.ndarray

# Up to here positions are a constant, which on a GPU saves the launch of an iota.
_CONSTANT_POSITIONS = 1024


def as_key(op: str, key: Any, *, batched: bool = True) -> Array:
    """A typed key, or a batch of them, from a typed or legacy one."""
    if not jax.dtypes.issubdtype(getattr(key, "dtype", np.float32), jax.dtypes.prng_key):
        if getattr(key, "dtype", None) != np.uint32:
            found = f"an array of {key.dtype}" if hasattr(key, "dtype") else repr(key)
            raise TypeError(f"{op} needs a jax.random key, got {found}. Use jax.random.key(seed).")
        with explained(f"{op} needs a jax.random key, got uint32 of shape {key.shape}."):
            key = jax.random.wrap_key_data(jax.random.key_data(key))
    if key.ndim and not batched:
        raise ValueError(f"{op} takes a single key, got shape {key.shape}. Use jax.vmap for more.")
    return key


def seed_operands(op: str, key: Array, rows: Sequence[int]) -> dict[str, Array]:
    """The words of `key`, and each row's position among those that share its key."""
    try:
        shape = lax.broadcast_shapes(key.shape, tuple(rows))
    except (TypeError, ValueError):
        raise ValueError(
            f"{op} cannot broadcast keys of shape {key.shape} against rows of shape {tuple(rows)}. "
            "Pass one key, or one for each row."
        ) from None
    _consume(key)
    words = jax.random.key_data(key)
    words = lax.collapse(words, key.ndim)
    key_shape = (1,) * (len(shape) - key.ndim) + key.shape
    sharing = tuple(size if own == 1 else 1 for size, own in zip(shape, key_shape, strict=True))
    return {"key": words, "position": _positions(sharing)}


def _consume(key: Array) -> None:
    """Shows `jax_debug_key_reuse` a use of the key. The result is dead code."""
    draw = jax.random.bits
    for _ in range(key.ndim):
        draw = jax.vmap(draw)
    draw(key)


def _positions(shape: tuple[int, ...]) -> Array:
    """Row-major indices into `shape`, as up to two 32-bit words each, low first."""
    count = math.prod(shape)
    if jax.export.is_symbolic_dim(count) or _CONSTANT_POSITIONS < count <= 2**32:
        return row_major_index(shape, np.uint32)[..., None]
    if count == 1:
        return jnp.zeros((*shape, 0), np.uint32)  # XLA would launch a kernel to write a zero.
    if count <= _CONSTANT_POSITIONS:
        # With two words, XLA does not turn the constant back into an iota.
        return jnp.asarray(np.arange(count, dtype="<u8").view("<u4").reshape(*shape, 2))
    with jax.enable_x64(True):
        return lax.bitcast_convert_type(row_major_index(shape, np.uint64), np.uint32)
