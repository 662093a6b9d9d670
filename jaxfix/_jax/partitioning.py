"""Lets XLA split a kernel's call over a mesh, along its batch axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.extend.mlir import ir
from jax.interpreters import mlir
from jax.sharding import NamedSharding, PartitionSpec

from jaxfix._jax.types import Aval, Operands, Result, Shape, broadcast_as


def _device_count(ctx: mlir.LoweringRuleContext) -> int:
    """The devices that XLA may split this call over."""
    context = ctx.module_context.axis_context
    if isinstance(context, mlir.SPMDAxisContext):
        sizes = context.mesh.shape
        return math.prod(sizes[axis] for axis in sizes if axis not in context.manual_axes)
    return context.num_devices


def is_partitioned(ctx: mlir.LoweringRuleContext) -> bool:
    """A call that is not is still right on any mesh: XLA gathers its operands."""
    symbolic = any(jax.export.is_symbolic_dim(size) for size in ctx.avals_out[0].shape)
    return _device_count(ctx) > 1 and not symbolic


def on_each_shard(
    function: Callable[..., list[Array]], operands: Operands, results: Sequence[Aval]
) -> Callable[..., list[Array]]:
    """`function` on each device's own rows, split by hand over the explicit axes of the mesh."""
    mesh, rows = results[0].sharding.mesh, operands.row_sharding()
    specs = tuple(
        PartitionSpec(*(None if n == 1 else axes for n, axes in zip(x.shape, rows, strict=False)))
        for x in operands.avals.values()
    )
    mapped = jax.shard_map(
        function,
        mesh=mesh,
        in_specs=specs,
        out_specs=[result.sharding.spec for result in results],
        axis_names=set(mesh.explicit_axes),
    )
    shardings = tuple(NamedSharding(mesh, spec) for spec in specs)
    return lambda *arrays: mapped(*jax.sharding.reshard(arrays, shardings))


def copy_for_each_shard(
    ctx: mlir.LoweringRuleContext, values: Sequence[ir.Value], operands: Operands
) -> tuple[mlir.LoweringRuleContext, Any]:
    """Repeats each broadcast axis once for every shard that the result may have along it.

    XLA splits all operands alike, and would pad an axis of size 1 with zeros on every shard but
    the first. The kernel reads the first copy that it gets. Where operands' shardings disagree, XLA
    follows the first, so each is also given the result's, or left free to take it.
    """
    result: Aval = ctx.avals_out[0]
    mesh = result.sharding.mesh
    automatic = _device_count(ctx) // math.prod(mesh.shape[axis] for axis in mesh.explicit_axes)
    copies = [
        min(size, automatic * math.prod(mesh.shape[name] for name in jax.tree.leaves(names)))
        for size, names in zip(operands.rows(), operands.row_sharding(), strict=True)
    ]
    avals = [
        operands.type_of(Result(operands.core(name), x.dtype)).update(
            shape=(
                *(copy if size == 1 else size for size, copy in zip(x.shape, copies, strict=False)),
                *operands.core(name),
            )
        )
        for name, x in operands.avals.items()
    ]

    def repeat(*arrays: Array) -> list[Array]:
        first, *others = map(broadcast_as, arrays, avals)
        return [lax.optimization_barrier(first), *others]

    return ctx.replace(avals_in=avals), mlir.lower_fun(repeat)(
        ctx.replace(avals_out=avals), *values
    )


def attributes(ctx: mlir.LoweringRuleContext, batch: Shape) -> dict[str, Any]:
    """Tells XLA that the call splits along its batch axes, so that it gathers nothing."""
    sizes = list(batch)

    def name(factor: int) -> str:
        return chr(ord("i") + factor) if factor < 18 else f"z_{factor - 17}"

    def factors(aval: Aval) -> str:
        names = []
        for axis, size in enumerate(aval.shape):
            shared = axis < len(batch) and (size > 1 or size == batch[axis])
            names.append(name(axis if shared else len(sizes)))
            if not shared:
                sizes.append(size)
        return f"[{', '.join(names)}]"

    mapping = "->".join(
        f"({', '.join(map(factors, avals))})" for avals in (ctx.avals_in, ctx.avals_out)
    )
    extents = ", ".join(f"{name(factor)}={size}" for factor, size in enumerate(sizes))
    return {
        "mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(len(batch))}),
        "sdy.sharding_rule": ir.Attribute.parse(
            f"#sdy.op_sharding_rule<{mapping} {{{extents}}}, custom>"
        ),
    }
