"""Remainders and special functions, alone and inside larger expressions."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy import special

import jaxfix
from benchmarks.operands import Operand
from benchmarks.workload import Form, Job, bound


def remainder_by_scalar(dividend: Operand, divisor: float) -> Job:
    forms = (
        Form("jaxfix", "remainder", bound(_by_scalar, jaxfix.remainder, divisor)),
        Form("jax", "numpy.remainder", bound(_by_scalar, jnp.remainder, divisor)),
        Form("torch", "remainder", lambda torch, x: torch.remainder(x, divisor)),
        Form("numpy", "remainder", lambda numpy, x: numpy.remainder(x, divisor)),
    )
    name = "pi" if divisor == math.pi else divisor
    return Job(f"{dividend} mod {name}", (dividend,), forms, scratch_limit=0)


def remainder_by_array(dividend: Operand, divisor: Operand) -> Job:
    forms = (
        Form("jaxfix", "remainder", jaxfix.remainder),
        Form("jax", "numpy.remainder", jnp.remainder),
        Form("torch", "remainder", lambda torch, x, y: torch.remainder(x, y)),
        Form("numpy", "remainder", lambda numpy, x, y: numpy.remainder(x, y)),
    )
    description = f"{dividend} mod an array {divisor.description}"
    return Job(description, (dividend, divisor), forms, scratch_limit=0)


def remainder_in_expression(a: Operand, b: Operand) -> Job:
    """Ours has `fuse=True`, as XLA cannot fuse a custom call with the arithmetic around it."""
    forms = (
        Form("jaxfix", "remainder, fused", bound(_float_expression, _fused_remainder)),
        Form("jax", "numpy.remainder", bound(_float_expression, jnp.remainder)),
    )
    return Job(f"`remainder(a * 2 + 1, b) * 5`, {a}", (a, b), forms)


def remainder_in_integer_expression(a: Operand) -> Job:
    forms = (
        Form("jaxfix", "remainder", lambda x: jaxfix.remainder(x + 1, 1000) * 3),
        Form("jax", "numpy.remainder", lambda x: jnp.remainder(x + 1, 1000) * 3),
    )
    return Job(f"`remainder(a + 1, 1000) * 3`, {a}", (a,), forms)


def digamma(x: Operand) -> Job:
    forms = [
        Form("jaxfix", "digamma", jaxfix.digamma),
        Form("jax", "scipy.special.digamma", special.digamma),
        Form("torch", "digamma", lambda torch, values: torch.digamma(values)),
    ]
    if x.dtype != "bfloat16":
        forms += [
            Form(module, "special.digamma", lambda functions, values: functions.digamma(values))
            for module in ("scipy.special", "cupyx.scipy.special")
        ]
    return Job(f"digamma, {x}", (x,), tuple(forms), scratch_limit=0)


def polygamma(order: int, x: Operand) -> Job:
    name = "trigamma" if order == 1 else f"polygamma of order {order}"
    ours = jaxfix.trigamma if order == 1 else bound(jaxfix.polygamma, order)
    factor = (-1) ** (order + 1) * math.factorial(order)

    def by_zeta(functions: ModuleType, values: Any) -> Any:
        zeta = functions.zeta(order + 1.0, values)
        return zeta if factor == 1 else factor * zeta

    forms = (
        Form("jaxfix", name, ours),
        Form("jax", "scipy.special.polygamma", bound(special.polygamma, order)),
        Form("jax", "scipy.special.zeta", bound(by_zeta, special)),
        Form("torch", "polygamma", lambda torch, values: torch.polygamma(order, values)),
        Form("scipy.special", "special.zeta", by_zeta),
    )
    return Job(f"{name}, {x}", (x,), forms, scratch_limit=0)


def dirichlet_kl_gradient(concentrations: Operand) -> Job:
    forms = (
        Form("jaxfix", "digamma", jax.value_and_grad(lambda a: _dirichlet_kl(jaxfix.digamma, a))),
        Form("jax", "digamma", jax.value_and_grad(lambda a: _dirichlet_kl(special.digamma, a))),
    )
    return Job(f"`value_and_grad` of a Dirichlet KL, {concentrations}", (concentrations,), forms)


def _by_scalar(remainder: Callable[..., jax.Array], divisor: float, x: jax.Array) -> jax.Array:
    return remainder(x, divisor)


def _fused_remainder(x: jax.Array, y: jax.Array) -> jax.Array:
    return jaxfix.remainder(x, y, fuse=True)


def _float_expression(remainder: Callable[..., jax.Array], a: jax.Array, b: jax.Array) -> jax.Array:
    return remainder(a * 2 + 1, b) * 5


def _dirichlet_kl(psi: Callable[[jax.Array], jax.Array], alpha: jax.Array) -> jax.Array:
    """The sum over rows of KL(Dirichlet(alpha) || Dirichlet(1, ..., 1))."""
    total = alpha.sum(axis=-1, keepdims=True)
    log_normaliser = special.gammaln(total).sum() - special.gammaln(alpha).sum()
    prior_log_normaliser = len(alpha) * math.lgamma(alpha.shape[-1])
    return log_normaliser - prior_log_normaliser + ((alpha - 1) * (psi(alpha) - psi(total))).sum()
