"""Lowers a kernel's call to the plain JAX operations of a function of one row."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.mlir import ir
from jax.interpreters import mlir

from jaxfix._jax.rules import lower_bare
from jaxfix._jax.types import Operands, Shape
from jaxfix._plain import batch

Row = dict[str, Array]

# Where one of these is a constant, XLA drops the work that it rules out.
_FOLDED = {"temperature", "top_k"}


def as_stored(
    ctx: mlir.LoweringRuleContext, values: Sequence[ir.Value], names: Iterable[str]
) -> list[ir.Value]:
    """The operands as a kernel would see them. XLA would skip their rounding to 16 bits."""
    barrier = mlir.lower_fun(lambda *arrays: lax.optimization_barrier(arrays))
    stored = barrier(ctx.replace(avals_out=ctx.avals_in), *values)
    operands = zip(names, values, stored, strict=False)
    return [value if name in _FOLDED else hidden for name, value, hidden in operands]


def lower_plainly(
    ctx: mlir.LoweringRuleContext,
    values: Sequence[ir.Value],
    of_row: Callable[..., Sequence[Array]],
    ranks: Mapping[str, int],
    operands: Operands,
) -> list[ir.Value]:
    """`of_row` takes the operands by name, and gives the results, perhaps with optional ones."""

    def written(row: Row) -> list[Array]:
        arrays = of_row(**{name: x if ranks[name] else x[0] for name, x in row.items()})
        return list(arrays[: len(ctx.avals_out)])

    def whole(*arrays: Array) -> list[Array]:
        named = dict(zip(ranks, arrays, strict=False))
        return [
            x.astype(aval.dtype).reshape(aval.shape)
            for x, aval in zip(
                _over_rows(written, named, operands.rows()), ctx.avals_out, strict=True
            )
        ]

    with batch.shared_by(_sharing(operands)):
        return lower_bare(whole, ctx, *values)


def _sharing(operands: Operands) -> Any:
    """How many rows differ only in their integers, such as keys and tokens."""
    real = [name for name, x in operands.avals.items() if jnp.issubdtype(x.dtype, jnp.floating)]
    sizes = zip(operands.rows(), operands.only(real).rows(), strict=True)
    return math.prod(size for size, own in sizes if own == 1)


def _over_rows(function: Callable[[Row], list[Array]], arrays: Row, rows: Shape) -> list[Array]:
    """An operand of size 1 on an axis is not mapped, so work on it alone is done once."""
    if not rows:
        return function(arrays)
    shared = {name: x[0] for name, x in arrays.items() if x.shape[0] == 1}
    mapped = {name: x for name, x in arrays.items() if name not in shared}

    def inner(own: Row) -> list[Array]:
        return _over_rows(function, shared | own, rows[1:])

    return jax.vmap(inner, axis_size=rows[0])(mapped)
