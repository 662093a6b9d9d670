"""Masks, applied before a row's logits reach its function."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array


def masked(function: Callable[..., Sequence[Array]]) -> Callable[..., Sequence[Array]]:
    """Takes `mask` too, and puts -inf for what it leaves out of each operand of logits."""

    def call(mask: Array | None = None, **given: Any) -> Sequence[Array]:
        if mask is None:
            return function(**given)
        names = [name for name in given if name.endswith("logits")]
        bits = mask[..., None] >> jnp.arange(32, dtype=np.uint32) & 1
        allowed = bits.reshape(*mask.shape[:-1], -1)[..., : given[names[-1]].shape[-1]] == 1
        return function(**given | {name: _where(allowed, given[name]) for name in names})

    return call


def _where(allowed: Array, logits: Array) -> Array:
    """A draft model has fewer positions than the target's mask, and may have other classes."""
    allowed = allowed[tuple(map(slice, logits.shape))]
    missing = [(0, 0)] * (logits.ndim - 1) + [(0, logits.shape[-1] - allowed.shape[-1])]
    return jnp.where(jnp.pad(allowed, missing), logits, jnp.full((), -np.inf, logits.dtype))
