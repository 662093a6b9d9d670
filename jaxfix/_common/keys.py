"""Turns `jax.random` keys into the two operands that seed each row's stream."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from jaxfix._common.errors import explained
from jaxfix._jax import counted_positions

Key = Array | np.ndarray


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
    return {"key": words, "position": counted_positions(sharing)}


def _consume(key: Array) -> None:
    """Shows `jax_debug_key_reuse` a use of the key. The result is dead code."""
    draw = jax.random.bits
    for _ in range(key.ndim):
        draw = jax.vmap(draw)
    draw(key)
