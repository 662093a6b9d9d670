"""Arrays of tokens, as arguments and as the kernels read them."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._common.arguments import MAX_CLASSES, as_operand
from jaxfix._common.narrowing import would_wrap

# Like MAX_CLASSES, it is in no row. Unlike -1, it does not end a draft.
_LOWEST = -2

_PAST_THE_ROW = 13
CAUSES = {
    _PAST_THE_ROW: (
        "has a token at or past the class count. Check the vocabulary's size, and pad with a "
        "negative token"
    )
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


def faults_of_scored_rows(faults: Array, tokens: Array, classes: int) -> Array:
    """For each row of `[..., m]` tokens. A row with only padding has none."""
    past, is_good, is_scored = (
        flags.astype(np.uint8)
        for flags in ((tokens >= classes).any(axis=-1), faults == 0, ~is_padding(tokens))
    )
    # A select would refuse operands that an explicit mesh splits differently.
    return (faults + is_good * past * _PAST_THE_ROW) * is_scored


def is_padding(tokens: Array) -> Array:
    """Whether a row has tokens, all negative."""
    return (tokens < 0).all(axis=-1) & (tokens.shape[-1] != 0)
