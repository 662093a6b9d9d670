"""A faster way to one linear function, which only an untransformed call on CUDA takes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir, xla

from jaxfix._jax.rules import batch_by


def with_shortcut(
    name: str, general: Callable[..., Array], on_cuda: Callable[..., Array]
) -> Callable[..., Array]:
    """Both functions take integer arrays and then `x`, and map `x` linearly to its own type."""
    primitive = Primitive(f"jaxfix_{name}")
    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
    primitive.def_abstract_eval(lambda *avals: avals[-1])
    mlir.register_lowering(primitive, mlir.lower_fun(general, multiple_results=False))
    mlir.register_lowering(primitive, mlir.lower_fun(on_cuda, multiple_results=False), "cuda")

    def jvp(primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Array]:
        tangent = ad.instantiate_zeros(tangents[-1])
        return primitive.bind(*primals), primitive.bind(*primals[:-1], tangent)

    def transpose(cotangent: Any, *operands: Any) -> list[Array | None]:
        *integers, _ = operands
        cotangent = ad.instantiate_zeros(cotangent)
        transposed = jax.linear_transpose(functools.partial(general, *integers), cotangent)
        return [*(None for _ in integers), *transposed(cotangent)]

    def batch(arrays: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
        return jax.vmap(general, tuple(axes))(*arrays), 0

    ad.primitive_jvps[primitive] = jvp
    ad.primitive_transposes[primitive] = transpose
    batch_by(primitive, batch)
    return primitive.bind
