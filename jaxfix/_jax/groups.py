"""Broadcasts for a kernel what it could not read in place."""

import itertools
from collections.abc import Sequence
from typing import Any

from jax.extend.mlir import ir
from jax.interpreters import mlir
from jax.sharding import NamedSharding, PartitionSpec

from jaxfix._backend import host
from jaxfix._jax.types import Aval, Operands, Workspace, broadcast_as


def merge_groups(
    ctx: mlir.LoweringRuleContext,
    values: Sequence[ir.Value],
    operands: Operands,
    workspaces: Sequence[Workspace],
) -> tuple[mlir.LoweringRuleContext, Any]:
    """Broadcasts the operands along their outer axes, if they span too many groups of axes.

    A kernel follows each operand, the rows of each workspace, and the rows that share one of those.
    """
    rows = operands.rows()
    axes = [axis for axis, size in enumerate(rows) if size != 1]

    def spans(names: Sequence[str]) -> list[bool]:
        own = operands.only(names).rows()
        return [own[axis] != 1 for axis in axes]

    followed = [spans([name]) for name in operands.avals]
    for _, names in workspaces:
        followed += [spans(names), [not spanned for spanned in spans(names)]]
    if all(sum(key for key, _ in itertools.groupby(row)) <= host.max_groups for row in followed):
        return ctx, values
    split = axes[1 - 2 * host.max_groups]  # The axes before it become one group.
    result: Aval = ctx.avals_out[0]
    avals = [
        x.update(
            shape=(*rows[:split], *x.shape[split:]),
            sharding=NamedSharding(
                result.sharding.mesh,
                PartitionSpec(*result.sharding.spec[:split], *x.sharding.spec[split:]),
            ),
        )
        for x in operands.avals.values()
    ]
    broadcast = mlir.lower_fun(lambda *arrays: list(map(broadcast_as, arrays, avals)))
    return ctx.replace(avals_in=avals), broadcast(ctx.replace(avals_out=avals), *values)
