"""Errors that name the function, the argument and the cure, and keep the class that JAX gives."""

import contextlib
from collections.abc import Iterator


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
