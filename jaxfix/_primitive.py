"""Turns an FFI target into a JAX primitive: shapes, sharding, batching and lowering.

Every operand and result is `(*batch, core)`. Batch axes broadcast, and the kernel reads an operand
of size 1 on an axis as it is. Only this module touches JAX's extension APIs.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.extend.mlir import ir, lower_with_sharding_in_types
from jax.extend.mlir.dialects import sdy
from jax.interpreters import ad, batching, mlir, xla
from jax.sharding import NamedSharding, PartitionSpec

from jaxfix import _backend
from jaxfix._arguments import require_addressable
from jaxfix._errors import explained

Aval = Any  # jax.core.ShapedArray

# A kernel follows an operand across this many separate groups of axes.
_MAX_GROUPS = 6


class Result(NamedTuple):
    """The core axis and dtype of a result. One that is not `written` never reaches JAX."""

    size: int
    dtype: Any
    weak_type: bool = False
    written: bool = True


class Workspace(NamedTuple):
    """Scratch memory of a CUDA kernel: `size` bytes for each row that `operands` broadcast to."""

    size: int
    operands: slice = slice(None)


def _no_workspaces(*avals: Aval, **params: Any) -> Sequence[Workspace]:
    return ()


class Kernel:
    """The primitive `jaxfix_<name>`; calling it gives the list of its results.

    `results` and `workspaces` take the operands' abstract values and the primitive's parameters.
    The parameters named in `attributes` also reach the handler.
    """

    def __init__(
        self,
        name: str,
        results: Callable[..., Sequence[Result]],
        workspaces: Callable[..., Sequence[Workspace]] = _no_workspaces,
        attributes: Sequence[str] = (),
    ) -> None:
        self._results = results
        self._workspaces = workspaces
        self._attributes = attributes
        self._primitive = primitive = Primitive(f"jaxfix_{name}")
        primitive.multiple_results = True
        primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
        primitive.def_abstract_eval(self._abstract_eval)
        batching.fancy_primitive_batchers[primitive] = self._batch
        mlir.register_lowering(primitive, self._refuse)
        for platform in ("cpu", "cuda"):
            mlir.register_lowering(primitive, functools.partial(self._lower, platform), platform)

    def __call__(self, *operands: Array, **params: Any) -> list[Array]:
        return self._primitive.bind(*_vary_alike(_aligned(operands)), **params)

    def _abstract_eval(self, *avals: Aval, **params: Any) -> list[Aval]:
        for aval in avals:
            if aval.sharding.spec[-1] is not None:
                raise ValueError(
                    f"{self._primitive} needs each row on one device, but an operand of type "
                    f"{aval} is sharded along the row. Use jax.sharding.reshard to gather it."
                )
        with explained(f"{self._primitive}:"):
            results = [_row_aval(avals, r) for r in self._results(*avals, **params) if r.written]
        require_addressable(self._primitive.name, results[0].shape, results[0].dtype)
        return results

    def _batch(
        self, axis_data: Any, operands: Sequence[Array], axes: Sequence[int | None], **params: Any
    ) -> tuple[list[Array], list[int | None]]:
        mapped = any(axis is not None for axis in axes)
        results = self(*_mapped_axes_first(operands, axes), **params)
        return results, [0 if mapped else None] * len(results)

    def _refuse(self, ctx: mlir.LoweringRuleContext, *operands: ir.Value, **params: Any) -> Any:
        for platform in ctx.platforms or ctx.module_context.platforms:
            _backend.require_kernels(self._primitive.name, platform, will_run=False)

    def _lower(
        self, platform: str, ctx: mlir.LoweringRuleContext, *operands: ir.Value, **params: Any
    ) -> list[ir.Value]:
        _backend.require_kernels(self._primitive.name, platform, will_run=_targets_a_gpu(ctx))
        shared = [space.operands for space in self._workspaces(*ctx.avals_in, **params)]
        ctx, operands = _merge_groups(ctx, operands, shared)
        avals = ctx.avals_in
        unwritten = [_row_aval(avals, r) for r in self._results(*avals, **params) if not r.written]
        workspaces = [
            _row_aval(avals[space.operands], Result(space.size * (platform == "cuda"), np.uint8))
            for space in self._workspaces(*avals, **params)
        ]
        call_ctx = ctx.replace(avals_out=[*ctx.avals_out, *unwritten, *workspaces])
        sharding = {}
        if _is_partitioned(ctx):
            call_ctx, operands = _copy_for_each_shard(call_ctx, operands)
            sharding = _sharding_attributes(call_ctx.avals_in, call_ctx.avals_out)
        lower = jax.ffi.ffi_lowering(self._primitive.name, extra_attributes=sharding)
        values = lower(call_ctx, *operands, **{name: params[name] for name in self._attributes})
        return [
            lower_with_sharding_in_types(ctx, value, aval)
            for value, aval in zip(values, ctx.avals_out, strict=False)
        ]


class Elementwise(Kernel):
    """A kernel whose `count` results have the broadcast shape and the last operand's dtype."""

    def __init__(self, name: str, count: int = 1) -> None:
        def results(*avals: Aval) -> list[Result]:
            dtype = avals[-1].dtype
            weak = all(aval.weak_type for aval in avals if aval.dtype == dtype)
            return [Result(1, dtype, weak)] * count

        super().__init__(name, results)

    def apply(self, *operands: Array) -> list[Array]:
        # Before JAX 0.12, only a call with a core axis is partitioned. This one is a bitcast.
        results = self(*(lax.expand_dims(x, [x.ndim]) for x in operands))
        return [lax.squeeze(result, [result.ndim - 1]) for result in results]

    def define_derivatives(self, *rules: Callable[..., Array] | None) -> None:
        """Gives the last result a rule `(tangent, *operands) -> tangent` for each operand.

        `None` stands for a derivative of zero, which any other result has too. All arguments of a
        rule have the same rank.
        """

        def jvp(primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list[Array], list[Any]]:
            results = self(*primals)
            terms = [
                rule(tangent, *primals)
                for rule, tangent in zip(rules, tangents, strict=True)
                if rule is not None and not isinstance(tangent, ad.Zero)
            ]
            out: list[Any] = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
            if terms:
                out[-1] = _broadcast_as(functools.reduce(jnp.add, terms), jax.typeof(results[-1]))
            return results, out

        ad.primitive_jvps[self._primitive] = jvp


def rows_of_zeros(operands: Sequence[Array], result: Result) -> Array:
    """Zeros with the shape and sharding that a kernel's result would have."""
    aval = _row_aval([jax.typeof(x) for x in _aligned(operands)], result)
    return _broadcast_as(jnp.zeros((), aval.dtype), aval)


def over_all_rows(name: str, guard: Callable[..., Sequence[Array]]) -> Callable[..., list[Array]]:
    """Makes `f(flags, *xs, **params)`, which returns `guard(flags, xs, in_step=..., **params)`.

    `guard` may call back to the host. Under `vmap` it sees the flags of the whole batch at once, so
    that a `lax.cond` in it stays a branch. `in_step` says that it may use collectives.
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
        (flags,) = _mapped_axes_first(operands[:1], axes[:1])
        return primitive.bind(flags, *operands[1:], **params), axes[1:]

    primitive.def_impl(run)
    primitive.def_effectful_abstract_eval(lambda flags, *xs, **params: (xs, _callback_effects()))
    batching.fancy_primitive_batchers[primitive] = batch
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
        entered |= set(sdy.ManualAxesAttr(parent.attributes["manual_axes"]))
        parent = parent.parent
    mesh = flags.sharding.mesh
    return all(str(axis) in entered for axis in mesh.manual_axes if mesh.shape[axis] > 1)


@functools.cache
def _callback_effects() -> Any:
    # The operand keeps the callback from being run at once, under `ensure_compile_time_eval`.
    return jax.make_jaxpr(lambda x: jax.debug.callback(lambda _: None, x))(0).effects


def _aligned(operands: Sequence[Array]) -> list[Array]:
    rank = max(x.ndim for x in operands)
    return [lax.expand_dims(x, range(rank - x.ndim)) for x in operands]


def _mapped_axes_first(operands: Sequence[Array], axes: Sequence[int | None]) -> list[Array]:
    return [
        x if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands, axes, strict=True)
    ]


def _vary_alike(operands: Sequence[Array]) -> list[Array]:
    """Under `shard_map`, marks every operand as varying over the axes that any varies over."""
    varying = [jax.typeof(x).manual_axis_type.varying for x in operands]
    union = frozenset().union(*varying)
    return [
        lax.pcast(x, tuple(sorted(union - own, key=str)), to="varying") if own != union else x
        for x, own in zip(operands, varying, strict=True)
    ]


def _broadcast_as(x: Array, aval: Aval) -> Array:
    if aval.sharding.mesh.empty or not aval.sharding.mesh.explicit_axes:
        return jnp.broadcast_to(x, aval.shape)
    return jnp.broadcast_to(x, aval.shape, out_sharding=aval.sharding)


def _row_aval(avals: Sequence[Aval], result: Result) -> Aval:
    """The type of a result with a row for each row that `avals` broadcast to."""
    batch = lax.broadcast_shapes(*(aval.shape[:-1] for aval in avals))
    spec = []
    for axis in range(len(batch)):
        names = {aval.sharding.spec[axis] for aval in avals} - {None}
        if len(names) > 1:
            types = " and ".join(map(str, avals))
            raise ValueError(
                f"operands of types {types} are sharded differently on axis {axis}. "
                "Use jax.sharding.reshard to make them agree."
            )
        spec.append(names.pop() if names else None)
    template = max(avals, key=lambda aval: not aval.sharding.mesh.empty)
    return template.update(
        shape=(*batch, result.size),
        dtype=np.dtype(result.dtype),
        weak_type=result.weak_type,
        sharding=NamedSharding(template.sharding.mesh, PartitionSpec(*spec, None)),
    )


def _merge_groups(
    ctx: mlir.LoweringRuleContext, operands: Sequence[ir.Value], shared: Sequence[slice]
) -> tuple[mlir.LoweringRuleContext, Any]:
    """Broadcasts the operands along their outer axes, if the kernel could not follow them all.

    It follows each operand, the rows of each workspace, and the rows that share one of those.
    """
    result: Aval = ctx.avals_out[0]
    given: Sequence[Aval] = ctx.avals_in
    axes = [axis for axis, size in enumerate(result.shape[:-1]) if size != 1]

    def spans(avals: Sequence[Aval]) -> list[bool]:
        return [any(x.shape[axis] != 1 for x in avals) for axis in axes]

    followed = [spans([x]) for x in given]
    for own in shared:
        followed += [spans(given[own]), [not spanned for spanned in spans(given[own])]]
    if all(sum(key for key, _ in itertools.groupby(row)) <= _MAX_GROUPS for row in followed):
        return ctx, operands
    split = axes[1 - 2 * _MAX_GROUPS]  # The axes before it become one group.
    avals = [
        x.update(
            shape=(*result.shape[:split], *x.shape[split:]),
            sharding=NamedSharding(
                result.sharding.mesh,
                PartitionSpec(*result.sharding.spec[:split], *x.sharding.spec[split:]),
            ),
        )
        for x in given
    ]
    broadcast = mlir.lower_fun(lambda *arrays: list(map(_broadcast_as, arrays, avals)))
    return ctx.replace(avals_in=avals), broadcast(ctx.replace(avals_out=avals), *operands)


def _targets_a_gpu(ctx: mlir.LoweringRuleContext) -> bool:
    """Whether this lowering is for a GPU that is present, and not for export or another host."""
    module = ctx.module_context
    if module.lowering_parameters.for_export or module.backend is None:
        return False
    return module.backend.platform != "cpu"


def _device_count(ctx: mlir.LoweringRuleContext) -> int:
    """The devices that XLA may split this call over."""
    context = ctx.module_context.axis_context
    if isinstance(context, mlir.SPMDAxisContext):
        sizes = context.mesh.shape
        return math.prod(sizes[axis] for axis in sizes if axis not in context.manual_axes)
    return context.num_devices


def _is_partitioned(ctx: mlir.LoweringRuleContext) -> bool:
    """A call that is not is still right on any mesh: XLA gathers its operands."""
    symbolic = any(jax.export.is_symbolic_dim(size) for size in ctx.avals_out[0].shape)
    return _device_count(ctx) > 1 and not symbolic


def _copy_for_each_shard(
    ctx: mlir.LoweringRuleContext, operands: Sequence[ir.Value]
) -> tuple[mlir.LoweringRuleContext, Any]:
    """Repeats each broadcast axis once for every shard that the result may have along it.

    XLA splits all operands alike, and would pad an axis of size 1 with zeros on every shard but
    the first. The kernel reads the first copy that it gets. Where operands' shardings disagree, XLA
    follows the first, so each is also given the result's, or left free to take it.
    """
    result = ctx.avals_out[0]
    mesh = result.sharding.mesh
    automatic = _device_count(ctx) // math.prod(mesh.shape[axis] for axis in mesh.explicit_axes)
    explicit = [
        math.prod(mesh.shape[name] for name in jax.tree.leaves(names))
        for names in result.sharding.spec[:-1]
    ]
    copies = [min(size, automatic * n) for size, n in zip(result.shape, explicit, strict=False)]
    given: Sequence[Aval] = ctx.avals_in
    avals = [
        result.update(shape=(*map(max, x.shape, copies), x.shape[-1]), dtype=x.dtype) for x in given
    ]

    def repeat(*arrays: Array) -> list[Array]:
        first, *others = map(_broadcast_as, arrays, avals)
        return [lax.optimization_barrier(first), *others]

    repeated = mlir.lower_fun(repeat)(ctx.replace(avals_out=avals), *operands)
    return ctx.replace(avals_in=avals), repeated


def _sharding_attributes(operands: Sequence[Aval], results: Sequence[Aval]) -> dict[str, Any]:
    """Tells XLA that the call splits along its batch axes, so that it gathers nothing."""
    batch = results[0].shape[:-1]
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

    mapping = f"({', '.join(map(factors, operands))})->({', '.join(map(factors, results))})"
    extents = ", ".join(f"{name(factor)}={size}" for factor, size in enumerate(sizes))
    return {
        "mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(len(batch))}),
        "sdy.sharding_rule": ir.Attribute.parse(
            f"#sdy.op_sharding_rule<{mapping} {{{extents}}}, custom>"
        ),
    }
