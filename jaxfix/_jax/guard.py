"""A primitive that looks at the flags of a whole batch, and may call back to the host."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import sdy
from jax.interpreters import ad, batching, mlir

from jaxfix._jax.kernel import mapped_axis_first
from jaxfix._jax.types import Aval


def over_all_rows(name: str, guard: Callable[..., Sequence[Array]]) -> Callable[..., list[Array]]:
    """Makes `f(flags, *xs, **params)`, which returns `guard(flags, xs, in_step=..., **params)`.

    `guard` may call back to the host. Under `vmap` it sees the flags of the whole batch at once, so
    that a `lax.cond` in it stays a branch. `in_step` says that it may use collectives. The tangents
    of `xs` pass through.
    """
    primitive = Primitive(f"jaxfix_{name}")
    primitive.multiple_results = True

    def run(flags: Array, *xs: Array, in_step: bool = False, **params: Any) -> Sequence[Array]:
        return guard(flags, xs, in_step=in_step, **params)

    def lower(ctx: mlir.LoweringRuleContext, *operands: ir.Value, **params: Any) -> Any:
        return mlir.lower_fun(run)(ctx, *operands, in_step=_devices_are_in_step(ctx), **params)

    def batch(
        axis_data: Any, operands: Sequence[Array], axes: Sequence[int | None], **params: Any
    ) -> tuple[list[Array], Sequence[int | None]]:
        flags = mapped_axis_first(operands[0], axes[0])
        return primitive.bind(flags, *operands[1:], **params), axes[1:]

    def jvp(operands: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
        return primitive.bind(*operands, **params), tangents[1:]

    primitive.def_impl(run)
    primitive.def_effectful_abstract_eval(lambda flags, *xs, **params: (xs, _callback_effects()))
    batching.fancy_primitive_batchers[primitive] = batch
    ad.primitive_jvps[primitive] = jvp
    mlir.register_lowering(primitive, lower, cacheable=False)
    return primitive.bind


def _devices_are_in_step(ctx: mlir.LoweringRuleContext) -> bool:
    """Whether this op stands directly in the body of `shard_map`, which every device runs.

    Not so in a branch or a loop, nor in an inner function, which a branch may come to call.
    """
    flags: Aval = ctx.avals_in[0]
    parent: Any = ir.InsertionPoint.current.block.owner.operation
    entered = set()
    while parent is not None and parent.name == "sdy.manual_computation":
        axes: Any = sdy.ManualAxesAttr(parent.attributes["manual_axes"])
        entered |= set(axes)
        parent = parent.parent
    mesh = flags.sharding.mesh
    return all(str(axis) in entered for axis in mesh.manual_axes if mesh.shape[axis] > 1)


@functools.cache
def _callback_effects() -> Any:
    # The operand keeps the callback from being run at once, under `ensure_compile_time_eval`.
    return jax.make_jaxpr(lambda x: jax.debug.callback(lambda _: None, x))(0).effects
