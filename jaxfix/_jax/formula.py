"""Elementwise functions in plain JAX whose derivatives of every order are given.

`jax.custom_jvp` cannot serve: `scan` drops it before JAX 0.12, and then differentiates the body. A
primitive keeps its rule, and lowers to the same operations, which XLA fuses as usual. Reverse mode
and `debug_nans` never look inside it, so a branch that is not selected may hold NaN.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.extend.mlir import ir
from jax.interpreters import ad, mlir, xla

from jaxfix._jax.rules import batch_by, lower_bare, with_leading_axis
from jaxfix._jax.types import Aval


@dataclass(frozen=True, repr=False)
class Formula:
    """`derivative(wrt, *operands)` differentiates once in each operand that `wrt` lists, in order.

    Operands share a dtype, and broadcast. From position `varying` on, they only help to compute:
    they enter no first derivative.
    """

    name: str
    derivative: Callable[..., Array]
    varying: int

    def __call__(self, *operands: Array, wrt: tuple[int, ...] = ()) -> Array:
        rank = max(x.ndim for x in operands)
        aligned = (lax.expand_dims(x, range(rank - x.ndim)) for x in operands)
        return _PRIMITIVE.bind(*aligned, formula=self, wrt=wrt)

    def __repr__(self) -> str:
        return self.name


@functools.lru_cache(maxsize=256)
def _type_of_sum(*avals: Aval) -> Aval:
    """JAX's own rules for the shape, the sharding and the varying mesh axes."""
    return jax.make_jaxpr(lambda *xs: functools.reduce(operator.add, xs))(*avals).out_avals[0]


def _jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, formula: Formula, wrt: tuple[int, ...]
) -> tuple[Array, Any]:
    result = formula(*primals, wrt=wrt)
    terms = [
        tangent * formula(*primals, wrt=tuple(sorted((*wrt, i))))
        for i, tangent in enumerate(tangents)
        if (wrt or i < formula.varying) and not isinstance(tangent, ad.Zero)
    ]
    if not terms:
        return result, ad.Zero(jax.typeof(result).to_tangent_aval())
    return result, functools.reduce(operator.add, terms)


def _batch(operands: Sequence[Array], axes: Sequence[int | None], **params: Any) -> Any:
    return _PRIMITIVE.bind(*map(with_leading_axis, operands, axes), **params), 0


def _lower(
    ctx: mlir.LoweringRuleContext, *values: ir.Value, formula: Formula, wrt: tuple[int, ...]
) -> list[ir.Value]:
    aval: Aval = ctx.avals_out[0]

    def whole(*operands: Array) -> Array:
        return jnp.broadcast_to(formula.derivative(wrt, *operands), aval.shape)

    def in_own_width(*operands: Array) -> list[Array]:
        with jax.enable_x64(aval.dtype.itemsize == 8):  # Or it has float64 constants.
            program = jax.make_jaxpr(whole)(*operands)
        return jaxpr_as_fun(program)(*operands)

    return lower_bare(in_own_width, ctx, *values)


_PRIMITIVE = Primitive("formula")
_PRIMITIVE.def_impl(functools.partial(xla.apply_primitive, _PRIMITIVE))
_PRIMITIVE.def_abstract_eval(lambda *avals, **_: _type_of_sum(*avals))
ad.primitive_jvps[_PRIMITIVE] = _jvp
batch_by(_PRIMITIVE, _batch)
mlir.register_lowering(_PRIMITIVE, _lower)
