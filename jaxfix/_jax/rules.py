"""What the batching and lowering rules of several primitives share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.extend.mlir import ir, lower_with_sharding_in_types
from jax.interpreters import batching, mlir, xla
from jax.sharding import AbstractMesh

from jaxfix._jax.types import Aval


def new_primitive(name: str, types: Callable[..., Sequence[Aval]]) -> Primitive:
    primitive = Primitive(f"jaxfix_{name}")
    primitive.multiple_results = True
    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
    primitive.def_abstract_eval(types)
    return primitive


def batch_by(primitive: Primitive, rule: Callable[..., Any]) -> None:
    """Registers `rule(arrays, axes, **params)`, which needs at least one mapped array."""

    def batch(_: Any, arrays: Sequence[Array], axes: Sequence[int | None], **params: Any) -> Any:
        if any(axis is not None for axis in axes):
            return rule(arrays, axes, **params)
        results = primitive.bind(*arrays, **params)
        return results, [None] * len(results) if primitive.multiple_results else None

    batching.fancy_primitive_batchers[primitive] = batch


def with_leading_axis(x: Array, axis: int | None) -> Array:
    return lax.expand_dims(x, [0]) if axis is None else jnp.moveaxis(x, axis, 0)


def lower_bare(function: Callable[..., Sequence[Array]], ctx: Any, *values: ir.Value) -> Any:
    """Traces `function` with no mesh in its types. XLA propagates the results' shardings."""
    meshless = ctx.replace(avals_in=bare(ctx.avals_in), avals_out=bare(ctx.avals_out))
    with (
        jax.sharding.use_abstract_mesh(AbstractMesh((), ())),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        lowered = mlir.lower_fun(function)(meshless, *values)
    return [
        lower_with_sharding_in_types(ctx, value, aval)
        for value, aval in zip(lowered, ctx.avals_out, strict=True)
    ]


def bare(avals: Sequence[Aval]) -> list[Aval]:
    return [jax.core.ShapedArray(x.shape, x.dtype) for x in avals]
