"""Arrays of tokens, as arguments and as the kernels read them."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._common.arguments import MAX_CLASSES, as_operand
from jaxfix._common.narrowing import would_wrap

# Like MAX_CLASSES, it is in no row. Unlike -1, it does not end a draft.
_LOWEST = -2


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
