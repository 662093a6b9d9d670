"""Lowers a kernel's call to the plain JAX operations of a function of one row."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.extend.mlir import ir, lower_with_sharding_in_types
from jax.interpreters import mlir
from jax.sharding import AbstractMesh

from jaxfix._jax.types import Aval, Operands, Shape

Row = dict[str, Array]


def as_stored(ctx: mlir.LoweringRuleContext, values: Sequence[ir.Value]) -> Any:
    """The operands as a kernel would see them. XLA would skip their rounding to 16 bits."""
    barrier = mlir.lower_fun(lambda *arrays: lax.optimization_barrier(arrays))
    return barrier(ctx.replace(avals_out=ctx.avals_in), *values)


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

    # The function is traced with no mesh in its types, and XLA propagates the results' shardings.
    bare = ctx.replace(avals_in=_bare(ctx.avals_in), avals_out=_bare(ctx.avals_out))
    with (
        jax.sharding.use_abstract_mesh(AbstractMesh((), ())),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        lowered = mlir.lower_fun(whole)(bare, *values)
    return [
        lower_with_sharding_in_types(ctx, value, aval)
        for value, aval in zip(lowered, ctx.avals_out, strict=True)
    ]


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
