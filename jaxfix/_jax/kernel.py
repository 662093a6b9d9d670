"""Turns an FFI target into a JAX primitive, with its rules for shapes, batching and lowering."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.mlir import ir, lower_with_sharding_in_types
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import batching, mlir

from jaxfix import _backend
from jaxfix._common.errors import explained, require_addressable
from jaxfix._jax import partitioning
from jaxfix._jax.groups import merge_groups
from jaxfix._jax.plain import as_stored, lower_plainly
from jaxfix._jax.positions import written_out
from jaxfix._jax.rules import new_primitive
from jaxfix._jax.signature import Signature
from jaxfix._jax.types import Aval, Operands, Result, broadcast_as
from jaxfix._jax.whole_rows import has_split_rows, on_whole_rows


class Kernel:
    """The primitive `jaxfix_<name>`, for the op that core/ops/ declares by that name.

    Its parameters are the op's attributes, the size of each core axis that only results have, their
    `dtype` where there is a choice, and a flag for each optional result.

    Args:
      plain: What other platforms run: a function of one row's operands and the parameters, by name.
      sharded_as: The operand whose sharding the first result keeps along its core.
    """

    def __init__(
        self,
        name: str,
        plain: Callable[..., Sequence[Array]],
        sharded_as: str | None = None,
    ) -> None:
        self._signature = signature = Signature(_backend.SIGNATURES[name], sharded_as)
        self._ranks, self._aliases, self._plain = signature.ranks, signature.aliases, plain
        self._primitive = primitive = new_primitive(name, self._abstract_eval)
        batching.fancy_primitive_batchers[primitive] = self._batch
        mlir.register_lowering(primitive, functools.partial(self._lower, None))
        for platform in ("cpu", "cuda"):
            mlir.register_lowering(primitive, functools.partial(self._lower, platform), platform)

    def __call__(self, **arguments: Any) -> list[Array]:
        """Takes the operands and the parameters by name. An optional operand may be `None`."""
        given = [(arguments.pop(name, None), rank) for name, rank in self._ranks.items()]
        while given[-1][0] is None:
            given.pop()
        arrays = [x if rank else lax.expand_dims(x, [x.ndim]) for x, rank in given]
        ports = self._signature.result_ports(arguments)
        return [
            x if port.core else lax.squeeze(x, [x.ndim - 1])
            for x, port in zip(self._bind(*arrays, **arguments), ports, strict=True)
        ]

    def _batch_ranks(self, arrays: Sequence[Any]) -> list[int]:
        ranks = self._ranks.values()
        return [x.ndim - max(rank, 1) for x, rank in zip(arrays, ranks, strict=False)]

    def _aligned(self, arrays: Sequence[Array]) -> list[Array]:
        ranks = self._batch_ranks(arrays)
        return [
            lax.expand_dims(x, range(max(ranks) - n)) for x, n in zip(arrays, ranks, strict=True)
        ]

    def _bind(self, *arrays: Array, **params: Any) -> list[Array]:
        aligned = vary_alike(self._aligned(arrays))
        if self._aliases:  # Each row of a result needs memory of its own.
            results = self._abstract_eval(*map(jax.typeof, aligned), **params)
            for operand, result in self._aliases.items():
                aligned[operand] = broadcast_as(aligned[operand], results[result])
        return self._primitive.bind(*aligned, **params)

    def _operands(self, avals: Any) -> Operands:
        named = dict(zip(self._ranks, avals, strict=False))
        return Operands(named, self._batch_ranks(list(named.values()))[0])

    def _results(self, operands: Operands, **params: Any) -> list[Result]:
        return self._signature.results(operands, params)

    def _abstract_eval(self, *avals: Aval, **params: Any) -> list[Aval]:
        operands = self._operands(avals)
        with explained(f"{self._primitive}:"):
            results = list(map(operands.type_of, self._results(operands, **params)))
        require_addressable(self._primitive.name, results[0].shape, results[0].dtype)
        return results

    def _batch(
        self, axis_data: Any, arrays: Sequence[Array], axes: Sequence[int | None], **params: Any
    ) -> tuple[list[Array], list[int | None]]:
        mapped = any(axis is not None for axis in axes)
        results = self._bind(*map(mapped_axis_first, arrays, axes), **params)
        return results, [0 if mapped else None] * len(results)

    def _lower(
        self, platform: str | None, ctx: mlir.LoweringRuleContext, *values: ir.Value, **params: Any
    ) -> Any:
        operands = self._operands(ctx.avals_in)
        if "position" in operands.avals and operands.dtype("position") == np.int32:
            # A kernel can count only an operand that reaches it whole, and is not broadcast.
            may_be_merged = len(operands.rows()) > 2 * _backend.host.max_groups
            is_split = partitioning.is_partitioned(ctx) or has_split_rows(operands)
            if platform is None or is_split or may_be_merged:
                return mlir.lower_fun(functools.partial(self._with_positions, **params))(
                    ctx, *values
                )
        if has_split_rows(operands):
            bind = functools.partial(self._bind, **params)
            return mlir.lower_fun(on_whole_rows(bind, operands, ctx.avals_out))(ctx, *values)
        if platform is None:
            return self._lower_plainly(ctx, as_stored(ctx, values, self._ranks), **params)
        return self._call_target(platform, ctx, values, **params)

    def _with_positions(self, key: Array, counted: Array, *others: Array, **params: Any) -> Any:
        return self._bind(key, written_out(counted), *others, **params)

    def _lower_plainly(
        self, ctx: mlir.LoweringRuleContext, values: Sequence[ir.Value], **params: Any
    ) -> list[ir.Value]:
        of_row = functools.partial(self._plain, **params)
        return lower_plainly(ctx, values, of_row, self._ranks, self._operands(ctx.avals_in))

    def _call_target(
        self, platform: str, ctx: mlir.LoweringRuleContext, values: Any, **params: Any
    ) -> Any:
        operands, partitioned = self._operands(ctx.avals_in), partitioning.is_partitioned(ctx)
        if partitioned and self._aliases:
            # A call that XLA partitions loses its aliases, so we leave it only what we must.
            if ctx.avals_out[0].sharding.mesh.explicit_axes:
                # Nothing is to change, and JAX 0.11.2 crashes on `shard_map` of an empty array.
                if any(0 in x.shape for x in operands.avals.values()):
                    return [values[operand] for operand in self._aliases]
                bind = functools.partial(self._bind, **params)
                by_shard = partitioning.on_each_shard(bind, operands, ctx.avals_out)
                return mlir.lower_fun(by_shard)(ctx, *values)
            partitioned = math.prod(operands.rows()) > 1
        _backend.require_kernels(self._primitive.name, platform, will_run=targets_a_gpu(ctx))
        ctx, values = merge_groups(
            ctx, values, operands, self._signature.workspaces(operands, params)
        )
        operands = self._operands(ctx.avals_in)
        workspaces = [
            operands.only(names).type_of(Result((size * (platform == "cuda"),), np.uint8))
            for size, names in self._signature.workspaces(operands, params)
        ]
        call = ctx.replace(avals_out=[*ctx.avals_out, *workspaces])
        sharding = {}
        if partitioned:
            call, values = partitioning.copy_for_each_shard(call, values, operands)
            sharding = partitioning.attributes(call, operands.rows())
        lower = jax.ffi.ffi_lowering(
            self._primitive.name,
            extra_attributes=sharding,
            operand_output_aliases=self._aliases or None,
        )
        if platform == "cuda" and "key" in operands.avals and not partitioned:
            # XLA would slice a loop's keys on the host, and so leave the loop out of a CUDA graph.
            values = [stablehlo.optimization_barrier([values[0]]), *values[1:]]
        results = lower(call, *values, **self._signature.attributes(params))
        return [
            lower_with_sharding_in_types(ctx, value, aval)
            for value, aval in zip(results, ctx.avals_out, strict=False)
        ]


def rows_of_zeros(arrays: Mapping[str, Array], result: Result) -> Array:
    """Zeros with the shape and sharding of a kernel's result, for operands of core rank 1."""
    rank = max(x.ndim for x in arrays.values())
    avals = {
        name: jax.typeof(lax.expand_dims(x, range(rank - x.ndim))) for name, x in arrays.items()
    }
    aval = Operands(avals, rank - 1).type_of(result)
    zeros = broadcast_as(jnp.zeros((), aval.dtype), aval)
    return zeros if result.core else zeros[..., 0]


def mapped_axis_first(x: Array, axis: int | None) -> Array:
    return x if axis is None else jnp.moveaxis(x, axis, 0)


def vary_alike(operands: Sequence[Array]) -> list[Array]:
    """Under `shard_map`, marks every operand as varying over the axes that any varies over."""
    varying = [jax.typeof(x).manual_axis_type.varying for x in operands]
    union = frozenset().union(*varying)
    return [
        lax.pcast(x, tuple(sorted(union - own, key=str)), to="varying") if own != union else x
        for x, own in zip(operands, varying, strict=True)
    ]


def targets_a_gpu(ctx: mlir.LoweringRuleContext) -> bool:
    """Whether this lowering is for a GPU that is present, and not for export or another host."""
    module = ctx.module_context
    if module.lowering_parameters.for_export or module.backend is None:
        return False
    return module.backend.platform != "cpu"
