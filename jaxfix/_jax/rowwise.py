"""Primitives made of JAX functions, where a derivative or a lowering must be chosen by hand.

Their operands have one rank, and leading axes that broadcast. `vmap` adds such an axis, so a rule
sees which operands the rows share. Unlike a `custom_jvp`, which `scan` drops before JAX 0.12, a
primitive keeps its rule under every transformation.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import ad, mlir

from jaxfix._jax.kernel import vary_alike
from jaxfix._jax.partitioning import is_partitioned
from jaxfix._jax.rules import bare, batch_by, lower_bare, new_primitive, with_leading_axis
from jaxfix._jax.types import Aval


def with_tangents(name: str, rule: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `f(values, inputs, **params)`, which returns the pytree `values` with derivatives.

    `rule(values, inputs, moving, **params)` gives their tangents. `moving` has those of the arrays
    in the dictionary `inputs` that have any. Higher orders come from differentiating the rule.
    """

    def values_of(*leaves: Any, tree: Any, **_: Any) -> Sequence[Any]:
        return list(leaves[: tree.children()[0].num_leaves])

    def jvp(primals: Any, tangents: Any, *, tree: Any, **params: Any) -> Any:
        results = primitive.bind(*primals, tree=tree, **params)
        _, inputs = tree.unflatten(primals)
        moving = {
            name: tangent
            for name, tangent in tree.unflatten([_or_none(t) for t in tangents])[1].items()
            if jax.tree.leaves(tangent)
        }
        if not moving:
            return results, [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]
        values = tree.children()[0].unflatten(results)
        return results, jax.tree.leaves(rule(values, inputs, moving, **params))

    primitive = _rowwise(name, values_of)
    primitive.def_impl(values_of)
    ad.primitive_jvps[primitive] = jvp
    mlir.register_lowering(primitive, lambda ctx, *values, **params: values_of(*values, **params))

    def call(values: Any, inputs: dict[str, Any], **params: Any) -> Any:
        leaves, tree = jax.tree.flatten((values, inputs))
        results = primitive.bind(*alike(leaves), tree=tree, **params)
        return jax.tree.unflatten(jax.tree.structure(values), results)

    return call


def linear(
    name: str, forward: Callable[[Array, Array], Array], backward: Callable[..., Array]
) -> Callable[[Array, Array], Array]:
    """Makes `forward(x, fixed)`, whose transpose in x is `backward(cotangent, fixed, type of x)`.

    `fixed` holds integers or bools. The mesh must have no explicit axes.
    """

    def types(x: Aval, fixed: Aval) -> list[Aval]:
        return [x.update(shape=jax.eval_shape(forward, *bare([x, fixed])).shape)]

    def jvp(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return [call(*primals)], [call(ad.instantiate_zeros(tangents[0]), primals[1])]

    def transpose(cotangents: Sequence[Any], x: Any, fixed: Array) -> list[Array | None]:
        if isinstance(cotangents[0], ad.Zero):
            return [None, None]
        return [backward(cotangents[0], fixed, x.aval), None]

    primitive = _rowwise(name, types)
    ad.primitive_jvps[primitive] = jvp
    ad.primitive_transposes[primitive] = transpose
    mlir.register_lowering(primitive, functools.partial(lower_bare, lambda *xs: [forward(*xs)]))

    def call(x: Array, fixed: Array) -> Array:
        return primitive.bind(*alike([x, fixed]))[0]

    return call


class Target(NamedTuple):
    """What a program is lowered for. `platform` is "cpu", "cuda", or None for any other."""

    platform: str | None
    is_partitioned: bool


def by_target(name: str, function: Callable[..., Array]) -> Callable[..., Array]:
    """Makes `f(x, *pytrees)`: `function(target, x, *pytrees)`, of x's type and with no gradient."""

    def lower(platform: str | None, ctx: Any, *values: ir.Value, tree: Any) -> Any:
        target = Target(platform, is_partitioned(ctx))
        return lower_bare(lambda *xs: [function(target, *tree.unflatten(xs))], ctx, *values)

    primitive = _rowwise(name, lambda x, *_, tree: [x])
    lower_by_platform(primitive, lower)

    def call(*operands: Any) -> Array:
        leaves, tree = jax.tree.flatten(lax.stop_gradient(operands))
        return primitive.bind(*alike(leaves), tree=tree)[0]

    return call


def lower_by_platform(primitive: Primitive, lower: Callable[..., Any]) -> None:
    for platform in (None, "cpu", "cuda"):
        rule = functools.partial(lower, platform)
        mlir.register_lowering(primitive, rule, platform)


def alike(arrays: Sequence[Array]) -> list[Array]:
    """Of one rank, and varying over the same axes of `shard_map`."""
    rank = max(map(jnp.ndim, arrays))
    return vary_alike([lax.expand_dims(x, range(rank - jnp.ndim(x))) for x in arrays])


def _or_none(tangent: Any) -> Array | None:
    is_zero = isinstance(tangent, ad.Zero) or jax.typeof(tangent).dtype == jax.dtypes.float0
    return None if is_zero else tangent


def _rowwise(name: str, types: Callable[..., Sequence[Aval]]) -> Primitive:
    def batch(arrays: Sequence[Array], axes: Sequence[int | None], **params: Any) -> Any:
        size = next(x.shape[axis] for x, axis in zip(arrays, axes, strict=True) if axis is not None)
        results = primitive.bind(*vary_alike(list(map(with_leading_axis, arrays, axes))), **params)
        axes = [0 if x.shape[0] == size else None for x in results]
        return [x if axis == 0 else x[0] for x, axis in zip(results, axes, strict=True)], axes

    primitive = new_primitive(name, types)
    batch_by(primitive, batch)
    return primitive
