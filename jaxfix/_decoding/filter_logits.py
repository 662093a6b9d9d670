"""Logits with -inf for the classes that the filters cut."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxfix._decoding import masks
from jaxfix._decoding.derivatives import nan_unless_zero
from jaxfix._decoding.masks import masked
from jaxfix._decoding.settings import (
    DEFAULT_TEMPERATURE,
    ON_HOST,
    Settings,
    Ties,
    as_rows,
    filter_bits,
    setting_operands,
    with_one_mask,
)
from jaxfix._jax import Kernel, one_dispatch, sharded_by_xla, with_tangents
from jaxfix._plain import decoding
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import readable

_OP = "filter_logits"


@one_dispatch(**ON_HOST)
def filter_logits(
    logits: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    temperature: ArrayLike = DEFAULT_TEMPERATURE,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    ties: Ties = "keep",
    check: bool | None = None,
) -> Array:
    """Puts -inf for the classes that `sample_logits` would cut, with no sort of the vocabulary.

    Kept logits are unchanged: they are not divided by the temperature. The gradient is the identity
    on them, and zero elsewhere.

    Args:
      logits: `[..., classes]`, of any real dtype. -inf excludes a class.
      temperature: As in `sample_logits`. 0 keeps the first maximum alone.
      mask, top_k, top_p, min_p, ties, check: As in `sample_logits`.

    Returns:
      An array of the logits' shape, broadcast with the settings. It has their dtype, or float32 if
      that is not a float of 16 to 64 bits. Under `jit` a bad row is NaN, and so is its gradient
      unless the incoming one is 0.

    Drawing from the result at the same temperature has the same odds as drawing with the filters,
    but need not give the same token.

    >>> print(jaxfix.filter_logits(jnp.array([1.0, 5.0, 3.0, 3.0]), top_k=2, ties="first"))
    [-inf   5.   3. -inf]
    """
    logits, settings = as_rows(
        _OP, logits, mask=mask, temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p
    )
    filters = filter_bits(_OP, settings, ties, logits.shape[-1], logits)
    filtered, faults = _filter(logits, settings, filters)
    return checked(_OP, filtered, faults, check, log=True, in_band=True)


@functools.partial(jax.jit, static_argnames="filters", inline=True)
def _filter(logits: Array, settings: Settings, filters: int) -> tuple[Array, Array]:
    logits, settings = with_one_mask(logits, settings)
    filtered, faults = _FILTER_LOGITS(
        logits=readable(logits, log=True), **setting_operands(settings), filters=filters
    )
    given = jax.lax.expand_dims(logits, range(filtered.ndim - logits.ndim)).astype(filtered.dtype)
    if jnp.issubdtype(logits.dtype, jnp.floating):
        return _attached(filtered, {"logits": given, "mask": settings.get("mask")}), faults
    # The kernel may have read integers less their row's largest.
    return sharded_by_xla(_where_kept, filtered)(filtered, given), faults


def _where_kept(filtered: Array, logits: Array) -> Array:
    return jnp.where(jnp.isfinite(filtered), logits, filtered)


def _tangent(filtered: Array, inputs: Any, moving: Any) -> Array:
    moved = masks.applied(inputs["mask"], moving["logits"], 0)
    return jnp.where(jnp.isfinite(filtered), moved, 0) + nan_unless_zero(moved, jnp.isnan(filtered))


_attached = with_tangents("filtered", lambda *given: sharded_by_xla(_tangent, given[0])(*given))
_FILTER_LOGITS = Kernel(_OP, masked(decoding.filter_logits), sharded_as="logits")
