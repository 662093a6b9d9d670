"""Checks of arguments that several ops share. All raise while tracing."""

import operator
import warnings
from typing import Any, get_args

import jax
import numpy as np

from jaxfix._common.errors import ShapeError, explained
from jaxfix._jax import is_traced, on_host

MAX_CLASSES = 2**31 - 1
MAX_SIZE = 2**63 - 1


def as_operand(op: str, name: str, x: Any) -> Any:
    """Accepts what `jax.numpy` does: arrays and scalars, and no lists."""
    if isinstance(x, np.ndarray | np.generic):
        if x.dtype.kind in "OSUMm":
            raise TypeError(f"{op} needs numbers for {name}, got dtype {x.dtype}. Use astype.")
        return x
    if isinstance(x, jax.Array | bool | int | float | complex):
        return x
    if hasattr(x, "__jax_array__"):
        return x.__jax_array__()
    try:
        jax.typeof(x)
    except TypeError:
        raise TypeError(
            f"{op} needs an array or a scalar for {name}, got {type(x).__name__}. "
            "Convert it with jnp.asarray."
        ) from None
    return x


def _needs_static(op: str, name: str) -> str:
    return f"{op} needs a static {name}. Under jit, close over it or list it in static_argnums."


def static_value(op: str, name: str, value: Any) -> Any:
    """`value` on the host, unless it is traced or symbolic."""
    if is_traced(value):
        raise jax.errors.ConcretizationTypeError(value, _needs_static(op, name))
    if jax.export.is_symbolic_dim(value):
        raise TypeError(
            f"{op} needs a static {name}, got the symbolic size {value}. "
            "Export a program for each size, or pad to one fixed size."
        )
    return on_host(value)


def static_flag(op: str, name: str, value: Any) -> bool:
    if isinstance(value, bool):
        return value
    if is_traced(value):
        with explained(_needs_static(op, name)):
            return bool(value)
    value = on_host(value)
    with explained(f"{op} needs True or False for {name}."):
        return bool(value)


def one_of(op: str, name: str, value: Any, literal: Any) -> str:
    """`value`, if it is one of the strings of the `Literal` type."""
    if not isinstance(value, str) or value not in get_args(literal):
        choices = " or ".join(map(repr, get_args(literal)))
        raise ValueError(f"{op} needs {choices} for {name}, got {value!r}")
    return value


def static_size(op: str, name: str, value: Any, limit: int) -> int:
    """`value` as a Python integer from 0 to `limit`."""
    size = _static_integer(op, name, value)
    if not 0 <= size <= limit:
        raise ValueError(f"{op} needs {name} from 0 to {limit}, got {size}")
    return size


def _static_integer(op: str, name: str, value: Any) -> int:
    if type(value) is int:
        return value
    value = static_value(op, name, value)
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{op} needs an integer for {name}, got {value!r}") from None


def require_broadcastable(op: str, **operands: Any) -> None:
    """Judges the shapes of elementwise operands as `jax.numpy` does."""
    shapes = {name: x.shape for name, x in operands.items() if x.ndim}
    described = " against ".join(f"{name} of shape {shape}" for name, shape in shapes.items())
    try:
        jax.lax.broadcast_shapes((), *shapes.values())
    except (TypeError, ValueError):
        raise ShapeError(
            f"{op} cannot broadcast {described}. Counted from the last axis, sizes must be equal "
            "or 1."
        ) from None
    rule = jax.numpy_rank_promotion.value
    if rule != "allow" and len(set(map(len, shapes.values()))) > 1:
        message = (
            f"{op} broadcasts {described}, and jax_numpy_rank_promotion is {rule!r}. "
            "Give them one rank with jnp.expand_dims."
        )
        if rule == "raise":
            raise ValueError(message)
        warnings.warn(message, stacklevel=2)


def as_axis(op: str, axis: Any, rank: int) -> int:
    index = _static_integer(op, "axis", axis)
    if not -rank <= index < rank:
        raise ValueError(f"{op} needs axis from {-rank} to {rank - 1}, got {index}")
    return index % rank


def as_shape(op: str, shape: Any) -> tuple[Any, ...]:
    if isinstance(shape, jax.Array):
        shape = static_value(op, "shape", shape)
    sizes = shape if np.iterable(shape) else (shape,)
    return tuple(
        size if jax.export.is_symbolic_dim(size) else static_size(op, "shape", size, MAX_SIZE)
        for size in sizes
    )
