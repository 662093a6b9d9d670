"""What public functions need to know of tracing."""

from typing import Any

import jax


def is_traced(x: Any) -> bool:
    return isinstance(x, jax.core.Tracer)


def at_least_one(size: Any) -> Any:
    """`max(size, 1)`, for a size that may be symbolic."""
    return jax.core.max_dim(size, 1)
