"""Turns a call's arguments into floats of 32 or 64 bits, and keeps its counts exact."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, ParamSpec

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._common.arguments import as_operand, require_broadcastable
from jaxfix._common.dtypes import default_int
from jaxfix._common.errors import explained
from jaxfix._common.narrowing import would_wrap
from jaxfix._jax import one_dispatch

P = ParamSpec("P")

_COUNTS = ("k", "n", "value", "total_count")


def compiled(function: Callable[P, Array]) -> Callable[P, Array]:
    """Checks each argument on the host, and traces the rest once for each shape."""
    signature, jitted = inspect.signature(function), jax.jit(function, inline=True)
    op = function.__qualname__

    @one_dispatch(**{name: functools.partial(_number, op, name) for name in signature.parameters})
    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Array:
        with explained(f"{op}:"):
            given = signature.bind(*args, **kwargs).arguments
        return jitted(**{name: unwrapped(op, name, x) for name, x in given.items()})

    return call


def _number(op: str, name: str, x: Any, _: Any) -> Any:
    return unwrapped(op, name, x)


def unwrapped(op: str, name: str, x: Any) -> Any:
    """JAX would wrap an integer on the host that is too large for its own, or round a count."""
    x = as_operand(op, name, x)
    is_count = name in _COUNTS or (name == "x" and op.endswith("logpmf"))
    if is_count and _would_round(x):
        return np.asarray(x, np.int32)
    if type(x) is int and abs(x) > np.iinfo(default_int()).max:
        with explained(f"{op} needs an {name} that a float holds:"):
            return float(x)
    return x.astype(np.float32) if would_wrap(x) else x


def _would_round(x: Any) -> bool:
    """Whether x is float64 on the host, and only int32 can keep its whole numbers."""
    if not isinstance(x, float | np.ndarray) or np.result_type(x) != np.float64:
        return False
    is_large = default_int() == np.int32 and 2**24 < np.max(np.abs(x), initial=0) < 2**31
    return bool(is_large and np.all(np.floor(x) == x))


class Floats:
    """The dtype that `jax.numpy` would give the operands, and the one in which they are used."""

    def __init__(self, op: str, **operands: Any) -> None:
        for name, x in operands.items():
            if jnp.issubdtype(jax.dtypes.result_type(x), jnp.complexfloating):
                raise TypeError(f"{op} needs real numbers for {name}, got complex ones")
        with explained(f"{op} cannot promote its arguments to one dtype."):
            dtype = jnp.result_type(*operands.values())
        self._wide = np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)
        self.result = dtype if jnp.issubdtype(dtype, jnp.floating) else self._wide

    @classmethod
    def broadcast(cls, op: str, **operands: Any) -> "Floats":
        require_broadcastable(op, **{name: jnp.asarray(x) for name, x in operands.items()})
        return cls(op, **operands)

    def widen(self, *operands: Any) -> list[Array]:
        return [jnp.asarray(x, self._wide) for x in operands]

    def narrow(self, x: Array) -> Array:
        return x.astype(self.result)

    def less(self, first: Any, *others: Any) -> Array:
        """`first` less all `others`. Integers are subtracted before they are rounded."""
        high, low = zip(*map(self._parts, (first, *others)), strict=True)
        return functools.reduce(operator.sub, high) + functools.reduce(operator.sub, low)

    def _parts(self, x: Any) -> tuple[Array, Array | int]:
        x = jnp.asarray(x)
        if not jnp.issubdtype(x.dtype, jnp.integer) or x.dtype.itemsize < 4:
            return x.astype(self._wide), 0
        low = x & 0xFFF
        return (x - low).astype(self._wide), low.astype(self._wide)
