"""A layer's primitive: rows that share weights, with a backward pass written by hand.

Both passes are traced only when they are lowered. By then `vmap` has become one more axis of rows,
and the platform, the mesh and the order in which a weight is stored are all known.
"""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, NoReturn

import jax
from jax import Array, lax
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import ad, mlir

from jaxfix._jax.kernel import vary_alike
from jaxfix._jax.rowwise import alike, lower_by_platform
from jaxfix._jax.rules import batch_by, lower_bare, new_primitive, with_leading_axis
from jaxfix._jax.types import Aval, Operands, Result

Arrays = dict[str, Array]


class Site(NamedTuple):
    """Where a pass runs. `platform` is "cpu", "cuda", or None for any other."""

    platform: str | None
    # The weights that the caller has just transposed. A loop over one as it is would copy it.
    transposed: frozenset[str]


def layer(
    name: str,
    results: Callable[..., dict[str, Result]],
    differentiable: Collection[str],
    forward: Callable[..., Arrays],
    backward: Callable[..., Arrays],
) -> Callable[..., Arrays]:
    """Makes `f(rows, weights, options)`, which has first derivatives in reverse mode alone.

    `rows` and the results have one core axis, after leading axes that broadcast. Each function gets
    `options` first:

      results(options, rows' Operands): the `Result` of each name.
      forward(options, site, rows, weights, for_gradient): the results.
      backward(options, site, rows, weights, results, cotangents, wanted): the wanted gradients.
    """

    def result_types(*avals: Aval, tree: Any, options: Any, **_: Any) -> dict[str, Aval]:
        rows, _weights = tree.unflatten(avals)
        operands = Operands(rows, max(x.ndim for x in rows.values()) - 1)
        return {k: operands.type_of(r) for k, r in sorted(results(options, operands).items())}

    def run_forward(site: Site, *leaves: Array, tree: Any, options: Any, for_gradient: bool) -> Any:
        return jax.tree.leaves(forward(options, site, *tree.unflatten(leaves), for_gradient))

    def run_backward(site: Site, *leaves: Array, tree: Any, options: Any, wanted: Any) -> Any:
        return jax.tree.leaves(backward(options, site, *tree.unflatten(leaves), wanted))

    def gradient_types(*avals: Aval, tree: Any, wanted: Sequence[str], **_: Any) -> list[Aval]:
        rows, weights, *_rest = tree.unflatten(avals)
        return [(rows | weights)[key].update(weak_type=False) for key in wanted]

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            f"{name} has only first derivatives in reverse mode, such as jax.grad and jax.vjp. For "
            "any other, compute the logits and pass them to token_logprobs."
        )

    def batch(arrays: Sequence[Array], axes: Any, *, tree: Any, **params: Any) -> Any:
        count = tree.children()[0].num_leaves
        if any(axis is not None for axis in axes[count:]):
            return _one_by_one(values, arrays, axes, tree=tree, **params)
        rows = map(with_leading_axis, arrays[:count], axes)
        mapped = values.bind(*vary_alike([*rows, *arrays[count:]]), tree=tree, **params)
        return mapped, [0] * len(mapped)

    def jvp(primals: Sequence[Array], tangents: Any, *, tree: Any, options: Any, **_: Any) -> Any:
        types = result_types(*map(jax.typeof, primals), tree=tree, options=options)
        saved = values.bind(*primals, tree=tree, options=options, for_gradient=True)
        rows, weights = tree.unflatten(primals)
        moving = {
            key: tangent
            for key, tangent in sorted(zip([*rows, *weights], tangents, strict=True))
            if not isinstance(tangent, ad.Zero) and jax.typeof(tangent).dtype != jax.dtypes.float0
        }
        moved = {key: ad.Zero(aval.to_tangent_aval()) for key, aval in types.items()}
        if moving:
            leaves, whole = jax.tree.flatten((rows, weights, dict(zip(types, saved)), moving))  # noqa: B905
            found = linear.bind(*leaves, tree=whole, options=options)
            moved |= zip(sorted(types.keys() & differentiable), found, strict=True)
        return saved, list(moved.values())

    def tangent_types(*avals: Aval, tree: Any, **_: Any) -> list[Aval]:
        return [x for key, x in tree.unflatten(avals)[2].items() if key in differentiable]

    def transpose(cotangents: Sequence[Any], *operands: Any, tree: Any, options: Any) -> Any:
        *fixed, moving = tree.unflatten(operands)
        given = zip(sorted(fixed[2].keys() & differentiable), cotangents, strict=True)
        leaves, whole = jax.tree.flatten((*fixed, {k: ad.instantiate_zeros(x) for k, x in given}))
        found = gradients.bind(*leaves, tree=whole, options=options, wanted=tuple(moving))
        return [None] * (len(operands) - len(found)) + list(found)

    values = _pass(name, lambda *xs, **ps: list(result_types(*xs, **ps).values()), run_forward)
    batch_by(values, batch)
    ad.primitive_jvps[values] = jvp

    gradients = _pass(f"{name}_gradients", gradient_types, run_backward)
    batch_by(gradients, functools.partial(_one_by_one, gradients))
    ad.primitive_jvps[gradients] = refuse

    linear = new_primitive(f"{name}_tangents", tangent_types)
    linear.def_impl(refuse)
    mlir.register_lowering(linear, refuse)
    batch_by(linear, refuse)
    ad.primitive_jvps[linear] = refuse
    ad.primitive_transposes[linear] = transpose

    def call(rows: Arrays, weights: Arrays, options: Any) -> Arrays:
        leaves, tree = jax.tree.flatten((dict(zip(rows, alike([*rows.values()]))), weights))  # noqa: B905
        leaves = vary_alike(leaves)
        keys = result_types(*map(jax.typeof, leaves), tree=tree, options=options)
        found = values.bind(*leaves, tree=tree, options=options, for_gradient=False)
        return dict(zip(keys, found, strict=True))

    return call


def _pass(name: str, types: Callable[..., list[Aval]], run: Callable[..., Any]) -> Primitive:
    """Lowers in two steps, as only a lowering that JAX does not cache sees its operands' source."""

    def lower(ctx: mlir.LoweringRuleContext, *values: ir.Value, tree: Any, **params: Any) -> Any:
        weights = tree.unflatten(values)[1]
        transposed = frozenset(key for key, x in weights.items() if _is_a_transpose(x))
        bind = functools.partial(placed.bind, tree=tree, transposed=transposed, **params)
        return mlir.lower_fun(bind)(ctx, *values)

    def lower_placed(
        platform: str | None, ctx: Any, *values: ir.Value, transposed: frozenset[str], **params: Any
    ) -> Any:
        function = functools.partial(run, Site(platform, transposed), **params)
        if not any(x.sharding.mesh.explicit_axes for x in ctx.avals_in):
            return lower_bare(function, ctx, *values)
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return mlir.lower_fun(function)(ctx, *values)

    primitive, placed = new_primitive(name, types), new_primitive(f"{name}_placed", types)
    mlir.register_lowering(primitive, lower, cacheable=False)
    lower_by_platform(placed, lower_placed)
    return primitive


def _is_a_transpose(value: Any) -> bool:
    source = getattr(value.owner, "operation", None)
    if source is not None and source.name == "sdy.sharding_constraint":
        return _is_a_transpose(source.operands[0])
    return source is not None and source.name == "stablehlo.transpose"


def _one_by_one(primitive: Primitive, arrays: Sequence[Array], axes: Any, **params: Any) -> Any:
    """A batch of passes at once would multiply their scratch."""
    mapped = {i: with_leading_axis(arrays[i], a) for i, a in enumerate(axes) if a is not None}

    def bind(own: dict[int, Array]) -> list[Array]:
        return primitive.bind(*vary_alike([own.get(i, x) for i, x in enumerate(arrays)]), **params)

    found = lax.map(bind, mapped)
    return found, [0] * len(found)
