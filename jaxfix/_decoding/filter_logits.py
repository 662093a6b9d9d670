"""Logits with -inf for the classes that the filters cut."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxfix._decoding.settings import (
    DEFAULT_TEMPERATURE,
    Settings,
    Ties,
    as_settings,
    filter_bits,
    rows_with,
    setting_operands,
)
from jaxfix._jax import Kernel
from jaxfix._plain import decoding
from jaxfix._plain.masks import masked
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import as_weights, readable

_OP = "filter_logits"


def filter_logits(
    logits: ArrayLike,
    *,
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
      top_k, top_p, min_p, ties, check: As in `sample_logits`.

    Returns:
      An array of the logits' shape, broadcast with the settings. It has their dtype, or float32 if
      that is not a float of 16 to 64 bits. A bad row is NaN under `jit`.

    Drawing from the result at the same temperature has the same odds as drawing with the filters,
    but need not give the same token.

    >>> print(jaxfix.filter_logits(jnp.array([1.0, 5.0, 3.0, 3.0]), top_k=2, ties="first"))
    [-inf   5.   3. -inf]
    """
    logits = as_weights(_OP, "logits", logits, 1, log=True)
    *rows, classes = np.shape(logits)
    settings = as_settings(
        _OP, tuple(rows), temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p
    )
    filtered, faults = _filter(logits, settings, filter_bits(_OP, settings, ties, classes, logits))
    return checked(_OP, filtered, faults, check, log=True, in_band=True)


@functools.partial(jax.jit, static_argnames="filters", inline=True)
def _filter(logits: Array, settings: Settings, filters: int) -> tuple[Array, Array]:
    rows_with(_OP, settings, logits.shape[:-1])
    filtered, faults = _FILTER_LOGITS(
        logits=readable(logits, log=True), **setting_operands(settings), filters=filters
    )
    # The kernel may have read integers less their row's largest.
    restore = _copied_from if logits.dtype == filtered.dtype else _where_kept
    given = jax.lax.expand_dims(logits, range(filtered.ndim - logits.ndim))
    return restore(filtered, given.astype(filtered.dtype)), faults


def _where_kept(filtered: Array, logits: Array) -> Array:
    return jnp.where(jnp.isfinite(filtered), logits, filtered)


@jax.custom_jvp
def _copied_from(filtered: Array, logits: Array) -> Array:
    """`_where_kept`, without its pass over the rows."""
    return filtered


@_copied_from.defjvp
def _copied_from_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    return _copied_from(*primals), jnp.where(jnp.isfinite(primals[0]), tangents[1], 0)


_FILTER_LOGITS = Kernel(_OP, masked(decoding.filter_logits), sharded_as="logits")
