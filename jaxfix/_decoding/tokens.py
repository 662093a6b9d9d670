"""Arrays of tokens, as arguments and as the kernels read them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._common.arguments import MAX_CLASSES, as_operand
from jaxfix._common.narrowing import would_wrap

# Like MAX_CLASSES, it is in no row. Unlike -1, it does not end a draft.
_LOWEST = -2

_PAST_THE_ROW, _LISTED_PAST_THE_ROW = 13, 14
CAUSES = {
    _PAST_THE_ROW: (
        "has a token at or past the class count. Check the vocabulary's size, and pad with a "
        "negative token"
    ),
    _LISTED_PAST_THE_ROW: (
        "has an entry of among at or past the class count. Check the vocabulary's size, and pad "
        "with a negative entry"
    ),
}


def as_tokens(op: str, name: str, tokens: Any) -> Any:
    tokens = as_operand(op, name, tokens)
    if not jnp.issubdtype(getattr(tokens, "dtype", type(tokens)), jnp.integer):
        found = f"dtype {tokens.dtype}" if hasattr(tokens, "dtype") else repr(tokens)
        raise TypeError(f"{op} needs integers for {name}, got {found}. Use astype.")
    if isinstance(tokens, int):
        return np.int32(min(max(tokens, _LOWEST), MAX_CLASSES))
    return _clipped(tokens) if would_wrap(tokens) else tokens


def token_operand(tokens: Array) -> Array:
    """int32. A token outside the row stays outside it."""
    tokens = jnp.asarray(tokens)
    return tokens.astype(np.int32) if np.can_cast(tokens.dtype, np.int32) else _clipped(tokens)


def _clipped(tokens: Any) -> Any:
    return tokens.clip(0 if tokens.dtype.kind == "u" else _LOWEST, MAX_CLASSES).astype(np.int32)


def faults_of_scored_rows(faults: Array, tokens: Array, among: Array | None, classes: int) -> Array:
    """For each row of `[..., m]` tokens. A row with only padding has none."""

    def either(flags: Array, code: Any, otherwise: Array) -> Array:
        # A select would refuse operands that an explicit mesh splits differently.
        with jax.numpy_rank_promotion("allow"):
            return flags.astype(np.uint8) * code + (~flags).astype(np.uint8) * otherwise

    faults = either(faults == 0, either(_is_past(tokens, classes), _PAST_THE_ROW, faults), faults)
    if among is not None:
        faults = either(_is_past(token_operand(among), classes), _LISTED_PAST_THE_ROW, faults)
    return either(is_padding(tokens), 0, faults)


def _is_past(tokens: Array, classes: int) -> Array:
    return (tokens >= classes).any(axis=-1)


def is_padding(tokens: Array) -> Array:
    """Whether a row has tokens, all negative."""
    return (tokens < 0).all(axis=-1) & (tokens.shape[-1] != 0)
