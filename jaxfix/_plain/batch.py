"""What a function of one row may ask of the batch that it is mapped over."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

_sharing: ContextVar[Any] = ContextVar("sharing", default=1)


@contextmanager
def shared_by(rows: Any) -> Iterator[None]:
    """Says how many rows read each distribution. That may change a method, but never a result."""
    token = _sharing.set(rows)
    try:
        yield
    finally:
        _sharing.reset(token)


def lookups(draws: Any) -> int:
    """The draws of all the rows that share this one's distribution. A symbolic number is many."""
    count = draws * _sharing.get()
    return 2**31 if jax.export.is_symbolic_dim(count) else max(count, 1)


def only_if(needed: Array, compute: Callable[[], Any], otherwise: Any) -> Any:
    """Costs nothing if no row needs it. Under `vmap`, `lax.cond` would run both branches."""
    state = needed, otherwise
    return lax.while_loop(lambda state: state[0], lambda _: (jnp.bool_(False), compute()), state)[1]
