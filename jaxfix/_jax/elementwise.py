"""Kernels that take one element of each operand, and their derivatives."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.mlir import ir
from jax.interpreters import ad, mlir

from jaxfix._jax.kernel import Kernel
from jaxfix._jax.types import Operands, Result, broadcast_as


class Elementwise(Kernel):
    """A kernel with scalar cores. Its results are weakly typed if their dtype's operands are."""

    def _results(self, operands: Operands, **params: Any) -> list[Result]:
        results = super()._results(operands, **params)
        weak = all(x.weak_type for x in operands.avals.values() if x.dtype == results[0].dtype)
        return [result._replace(weak_type=weak) for result in results]

    def define_derivatives(self, **rules: Callable[..., Array]) -> None:
        """Gives the last result a rule `(tangent, **operands) -> tangent` for each named operand.

        Every other derivative is zero. All arrays of a rule have the same rank, and the primitive's
        parameters follow them.
        """

        def jvp(
            primals: Sequence[Array], tangents: Sequence[Any], **params: Any
        ) -> tuple[list[Array], list[Any]]:
            results = self._bind(*primals, **params)
            operands = dict(zip(self._ranks, primals, strict=True))
            terms = [
                rules[name](tangent, **operands, **params)
                for name, tangent in zip(self._ranks, tangents, strict=True)
                if name in rules and not isinstance(tangent, ad.Zero)
            ]
            out: list[Any] = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
            if terms:
                out[-1] = broadcast_as(functools.reduce(jnp.add, terms), jax.typeof(results[-1]))
            return results, out

        ad.primitive_jvps[self._primitive] = jvp


class Fusible(Elementwise):
    """With the parameter `fuse`, it lowers to its plain function wherever that gives the same bits.

    That function must be exact whatever XLA merges it with. Floats on a CPU keep the kernel, as XLA
    flushes subnormals there.
    """

    def _lower(
        self, platform: str | None, ctx: mlir.LoweringRuleContext, *values: ir.Value, **params: Any
    ) -> Any:
        is_exact = platform != "cpu" or jnp.issubdtype(ctx.avals_out[0].dtype, jnp.integer)
        if params.get("fuse") and is_exact:
            return self._lower_plainly(ctx, values)
        return super()._lower(platform, ctx, *values)
