"""Lowers a kernel's call to the plain JAX operations of a function of one row."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.mlir import ir, lower_with_sharding_in_types
from jax.interpreters import mlir
from jax.sharding import AbstractMesh

from jaxfix._jax.types import Aval, Operands, Result, Shape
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
    operands = zip(names, values, stored, strict=True)
    return [value if name in _FOLDED else hidden for name, value, hidden in operands]


def lower_plainly(
    ctx: mlir.LoweringRuleContext,
    values: Sequence[ir.Value],
    of_row: Callable[..., Sequence[Array]],
    ranks: Mapping[str, int],
    operands: Operands,
    results: Sequence[Result],
) -> list[ir.Value]:
    """`of_row` takes the operands by name, and gives all `results`, written or not."""

    def written(row: Row) -> list[Array]:
        arrays = of_row(**{name: x if ranks[name] else x[0] for name, x in row.items()})
        return [x for x, result in zip(arrays, results, strict=True) if result.written]

    def whole(*arrays: Array) -> list[Array]:
        named = dict(zip(ranks, arrays, strict=True))
        return [
            x.astype(aval.dtype).reshape(aval.shape)
            for x, aval in zip(
                _over_rows(written, named, operands.rows()), ctx.avals_out, strict=True
            )
        ]

    # The function is traced with no mesh in its types, and XLA propagates the results' shardings.
    bare = ctx.replace(avals_in=_bare(ctx.avals_in), avals_out=_bare(ctx.avals_out))
    with (
        jax.sharding.use_abstract_mesh(AbstractMesh((), ())),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        batch.shared_by(_sharing(operands)),
    ):
        lowered = mlir.lower_fun(whole)(bare, *values)
    return [
        lower_with_sharding_in_types(ctx, value, aval)
        for value, aval in zip(lowered, ctx.avals_out, strict=True)
    ]


def _sharing(operands: Operands) -> Any:
    """How many rows differ only in their integers, such as keys and tokens."""
    real = [name for name, x in operands.avals.items() if jnp.issubdtype(x.dtype, jnp.floating)]
    sizes = zip(operands.rows(), operands.only(real).rows(), strict=True)
    return math.prod(size for size, own in sizes if own == 1)


def _bare(avals: Sequence[Aval]) -> list[Aval]:
    return [jax.core.ShapedArray(x.shape, x.dtype) for x in avals]


def _over_rows(function: Callable[[Row], list[Array]], arrays: Row, rows: Shape) -> list[Array]:
    """An operand of size 1 on an axis is not mapped, so work on it alone is done once."""
    if not rows:
        return function(arrays)
    shared = {name: x[0] for name, x in arrays.items() if x.shape[0] == 1}
    mapped = {name: x for name, x in arrays.items() if name not in shared}

    def inner(own: Row) -> list[Array]:
        return _over_rows(function, shared | own, rows[1:])

    return jax.vmap(inner, axis_size=rows[0])(mapped)
