"""Errors that name the function, the argument and the cure, and keep the class that JAX gives."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import jax
import numpy as np


class ShapeError(ValueError, TypeError):
    """JAX raises either class for a bad shape, so a caller may catch either."""


@contextlib.contextmanager
def explained(explanation: str) -> Iterator[None]:
    """Puts `explanation` before the message of an error that JAX or NumPy raises."""
    try:
        yield
    except Exception as error:
        error.args = (f"{explanation} {error}",)
        raise


def require_addressable(op: str, shape: Sequence[int], dtype: np.dtype) -> None:
    """XLA counts an array's bytes in 63 bits."""
    size = math.prod(shape) * dtype.itemsize
    if not jax.export.is_symbolic_dim(size) and size >= 2**63:
        raise ShapeError(
            f"{op} cannot return an array of shape {tuple(shape)}, which is over 2**63 bytes. "
            "Ask for fewer rows, or a smaller num_samples, k or shape."
        )
