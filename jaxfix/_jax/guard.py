"""A primitive that raises for a fault, and otherwise passes a call's results through.

It has no effect in JAX's eyes: one would take every jitted call off the fast path, and report the
error again at exit. The results depend on it instead, so no invalid one is ever read.
"""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import sdy
from jax.interpreters import ad, batching, mlir, partial_eval

from jaxfix import _backend
from jaxfix._common.report import Report
from jaxfix._jax import partitioning
from jaxfix._jax.eager import eager_checks, one_dispatch
from jaxfix._jax.kernel import mapped_axis_first, targets_a_gpu
from jaxfix._jax.tracing import is_traced, on_host, row_major_index
from jaxfix._jax.types import Aval

_CODE_BITS = 8
_NATIVE = {"cpu", "cuda"}


def guarded(
    faults: Array, values: Sequence[Array], report: Report, *, always: bool = False
) -> list[Array]:
    """`values`, unless a uint8 fault is not 0. `always` checks even if none of them is used."""
    if (checks := eager_checks.get()) is not None:
        checks.append(report)
    return _GUARD.bind(faults, *values, report=report, always=always)


def _raise_now(faults: Array, *values: Array, report: Report, always: bool) -> Sequence[Array]:
    _require_no_fault(faults if isinstance(faults, Array) else jnp.asarray(faults), report)
    return values


@one_dispatch()
def _require_no_fault(faults: Array, report: Report) -> Array:
    if is_traced(faults):
        return guarded(faults, [faults], report)[0]
    if faults.size and on_host(faults if faults.is_fully_addressable else faults.any()).any():
        with jax.enable_x64(True):
            found = on_host(jax.jit(_first_fault)(faults))
        raise report.error(report.frame(faults.ndim), *found.tolist())
    return faults


def _first_fault(
    faults: Array, axes: tuple[tuple[Hashable, int], ...] = (), agree: bool = False
) -> Array:
    """Its code and index, or zeros. One maximum finds both, so a mesh needs one all-reduce.

    Rows are numbered as if the shards of the manual `axes` were joined along their first axis, and
    the shard and its own index follow.
    """
    names, count = tuple(name for name, _ in axes), math.prod(size for _, size in axes)
    size, *sizes = (jnp.asarray(n, np.uint64) for n in (faults.size, *faults.shape))
    shard = lax.axis_index(names).astype(np.uint64) if axes else np.uint64(0)
    after = (count - shard) * size - row_major_index(faults.shape, np.uint64)
    first = jnp.where(faults != 0, after << _CODE_BITS | faults.astype(np.uint64), 0).max()
    if agree:
        first = lax.pmax(first, names)
    shard = count * size - (first >> _CODE_BITS)
    index: list[Array] = []
    for length in reversed(sizes):
        shard, index = shard // length, [shard % length, *index]
    if axes:
        index = [shard * sizes[0] + index[0], *index[1:], shard, index[0]]
    found = jnp.stack([first % 2**_CODE_BITS, *index]).astype(np.uint32)
    return jnp.where(first > 0, found, 0)


def _lower(
    ctx: mlir.LoweringRuleContext,
    *operands: ir.Value,
    report: Report,
    always: bool,
) -> Any:
    faults: Aval = ctx.avals_in[0]
    if 0 in faults.shape:
        return operands[1:]
    platforms = {*(ctx.platforms or ctx.module_context.platforms)}
    is_native = platforms <= _NATIVE
    if not is_native and ctx.module_context.lowering_parameters.for_export:
        raise ValueError(
            f"{report.op} checks its input by a Python callback on platforms other than CPUs and "
            f"NVIDIA GPUs, and a callback cannot be exported. {report.cure}"
        )
    if platforms == {"cuda"}:
        _backend.require_kernels(report.op, "cuda", will_run=targets_a_gpu(ctx))
    if not is_native or _manual_axes(faults) or partitioning.is_partitioned(ctx):
        in_step = _devices_are_in_step(faults)
        together = functools.partial(_check_together, platforms, report, always, in_step)
        with (
            jax.enable_x64(True),
            jax.numpy_dtype_promotion("standard"),
            jax.numpy_rank_promotion("allow"),
        ):
            return mlir.lower_fun(together)(ctx, *operands)
    messages = report.lines(report.frame(faults.ndim))
    if platforms == {"cpu"} and not always and _hand_to_kernel(operands[0], messages):
        return operands[1:]
    return _lower_check(ctx, *operands, messages=messages, alone=False, always=always)


def _hand_to_kernel(faults: Any, messages: str) -> bool:
    """Has the CPU handler that writes these faults raise for them, which saves a call."""
    source = faults.owner
    if getattr(source, "name", None) == "stablehlo.reshape":
        faults, shape = source.operands[0], source.result.type.shape
        source = faults.owner if faults.type.shape == [*shape, 1] else None
    if getattr(source, "name", None) != "stablehlo.custom_call":
        return False
    is_ours = source.attributes["call_target_name"].value in _backend.OP_TARGETS
    if not is_ours or source.operation.block != ir.InsertionPoint.current.block:
        return False
    own = {named.name: named.attr for named in source.attributes["mhlo.backend_config"]}
    source.attributes["mhlo.backend_config"] = ir.DictAttr.get(
        own | {"messages": ir.StringAttr.get(messages)}
    )
    return True


def _lower_check(
    ctx: mlir.LoweringRuleContext, *operands: ir.Value, always: bool, **attributes: Any
) -> Any:
    return jax.ffi.ffi_lowering(
        "jaxfix_check",
        operand_output_aliases={i + 1: i for i in range(len(operands) - 1)},
        has_side_effect=always,
    )(ctx, *operands, **attributes)


def _check_together(
    platforms: set[str], report: Report, always: bool, in_step: bool, faults: Array, *values: Array
) -> list[Array]:
    """Devices that are known to get here together all raise. Otherwise, those with a fault do.

    A device that raises alone leaves the others waiting in their next collective. But to agree
    takes a collective too, which in a branch that only some take would hang a valid program.
    """
    axes, is_native = _manual_axes(jax.typeof(faults)), platforms <= _NATIVE
    if axes and faults.ndim == bool(report.last_axis):
        faults = faults[None]
    found = _first_fault(faults, axes, in_step and bool(axes))
    frame = report.frame(faults.ndim, in_shard=bool(axes))

    def check(found: Array) -> Array:
        if not is_native:
            fail = functools.partial(_call_back, platforms, report, frame, found)
            return lax.cond(found[0] != 0, fail, lambda: False)
        alone = bool(axes) and not in_step
        options = {"messages": report.lines(frame), "alone": alone, "always": has_effect}
        return _CHECK.bind(found, found[0] != 0, **options)[0]

    # XLA cannot partition a call with a side effect, so that one is made on each device by hand.
    mesh = jax.typeof(found).sharding.mesh
    others, has_effect = {*mesh.axis_names} - {*mesh.manual_axes}, always and not mesh.empty
    if others and (has_effect or not is_native):
        whole: Any = {"in_specs": jax.P(), "out_specs": jax.P(), "check_vma": False}
        check = jax.shard_map(check, mesh=mesh, axis_names=others, **whole)
    failed = check(found)
    return [jnp.where(failed, jnp.zeros_like(x), x) for x in values]


def _call_back(platforms: set[str], report: Report, frame: str, found: Array) -> bool:
    def fail(found: Array) -> None:
        raise report.error(frame, *found.tolist())

    # Partitioned, so that every device raises and none is left waiting. JAX refuses that on a TPU.
    jax.debug.callback(fail, found, partitioned="tpu" not in platforms)
    return True


def _manual_axes(faults: Aval) -> tuple[tuple[Hashable, int], ...]:
    """The axes of `shard_map` or `pmap` along which devices may hold other rows, and sizes."""
    mesh = faults.sharding.mesh
    # Without check_vma, nothing is marked as varying.
    varying = faults.manual_axis_type.varying or mesh.manual_axes
    return tuple((name, size) for name, size in mesh.shape.items() if name in varying and size > 1)


def _devices_are_in_step(faults: Aval) -> bool:
    """Whether this op stands directly in the body of `shard_map`, which every device runs.

    Not so in a branch or a loop, nor in an inner function, which a branch may come to call.
    """
    parent: Any = ir.InsertionPoint.current.block.owner.operation
    entered = set()
    while parent is not None and parent.name == "sdy.manual_computation":
        axes: Any = sdy.ManualAxesAttr(parent.attributes["manual_axes"])
        entered |= set(axes)
        parent = parent.parent
    mesh = faults.sharding.mesh
    return all(str(axis) in entered for axis in mesh.manual_axes if mesh.shape[axis] > 1)


def _batch(
    axis_data: Any,
    operands: Sequence[Array],
    axes: Sequence[int | None],
    report: Report,
    always: bool,
) -> tuple[list[Array], Sequence[int | None]]:
    faults = mapped_axis_first(operands[0], axes[0])
    return guarded(faults, operands[1:], report._replace(is_mapped=True), always=always), axes[1:]


def _keep_if_needed(used: list[bool], *others: Any) -> tuple[list[bool], Any]:
    equation = others[-1]  # JAX's versions differ in what comes before it.
    is_needed = any(used) or equation.params["always"]
    return [is_needed] * len(equation.invars), equation if is_needed else None


def _passing_through(name: str) -> Primitive:
    primitive = Primitive(f"jaxfix_{name}")
    primitive.multiple_results = True
    primitive.def_abstract_eval(lambda faults, *values, **params: list(values))
    partial_eval.dce_rules[primitive] = _keep_if_needed
    return primitive


_CHECK, _GUARD = _passing_through("check"), _passing_through("guard")
mlir.register_lowering(_CHECK, _lower_check)

_GUARD.def_impl(_raise_now)
batching.fancy_primitive_batchers[_GUARD] = _batch
ad.primitive_jvps[_GUARD] = lambda operands, tangents, **params: (
    _GUARD.bind(*operands, **params),
    tangents[1:],
)
mlir.register_lowering(_GUARD, _lower, cacheable=False)  # It depends on where the op stands.
