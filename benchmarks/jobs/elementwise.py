"""Remainders and special functions, alone and inside larger expressions."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.scipy import special

import jaxfix
from benchmarks.operands import Operand
from benchmarks.workload import Form, Job


def remainder_by_scalar(dividend: Operand, divisor: float) -> Job:
    forms = (
        Form("jaxfix", "remainder", lambda x: jaxfix.remainder(x, divisor)),
        Form("jax", "numpy.remainder", lambda x: jnp.remainder(x, divisor)),
        Form("torch", "remainder", lambda torch, x: torch.remainder(x, divisor)),
        Form("numpy", "remainder", lambda numpy, x: numpy.remainder(x, divisor)),
    )
    name = "pi" if divisor == math.pi else divisor
    return Job(f"{dividend} mod {name}", (dividend,), forms, scratch_limit=0)


def remainder_by_array(dividend: Operand, divisor: Operand) -> Job:
    forms = (
        Form("jaxfix", "remainder", lambda x, y: jaxfix.remainder(x, y)),
        Form("jax", "numpy.remainder", jnp.remainder),
        Form("torch", "remainder", lambda torch, x, y: torch.remainder(x, y)),
        Form("numpy", "remainder", lambda numpy, x, y: numpy.remainder(x, y)),
    )
    description = f"{dividend} mod an array {divisor.description}"
    return Job(description, (dividend, divisor), forms, scratch_limit=0)


def remainder_in_expression(a: Operand, b: Operand) -> Job:
    """XLA fuses its own remainder with the arithmetic around it, and cannot fuse a custom call."""
    forms = (
        Form("jaxfix", "remainder", lambda x, y: jaxfix.remainder(x * 2 + 1, y) * 5),
        Form("jax", "numpy.remainder", lambda x, y: jnp.remainder(x * 2 + 1, y) * 5),
    )
    return Job(f"`remainder(a * 2 + 1, b) * 5`, {a}", (a, b), forms)


def digamma(x: Operand) -> Job:
    forms = [
        Form("jaxfix", "digamma", lambda values: jaxfix.digamma(values)),
        Form("jax", "scipy.special.digamma", special.digamma),
        Form("torch", "digamma", lambda torch, values: torch.digamma(values)),
    ]
    if x.dtype != "bfloat16":
        forms += [
            Form(module, "special.digamma", lambda functions, values: functions.digamma(values))
            for module in ("scipy.special", "cupyx.scipy.special")
        ]
    return Job(f"digamma, {x}", (x,), tuple(forms), scratch_limit=0)


def trigamma(x: Operand) -> Job:
    forms = (
        Form("jaxfix", "trigamma", lambda values: jaxfix.trigamma(values)),
        Form("jax", "scipy.special.polygamma", partial(special.polygamma, 1)),
        Form("torch", "polygamma", lambda torch, values: torch.polygamma(1, values)),
        Form("scipy.special", "special.zeta", lambda functions, values: functions.zeta(2, values)),
    )
    return Job(f"trigamma, {x}", (x,), forms, scratch_limit=0)


def dirichlet_kl_gradient(concentrations: Operand) -> Job:
    forms = (
        Form("jaxfix", "digamma", jax.value_and_grad(lambda a: _dirichlet_kl(jaxfix.digamma, a))),
        Form("jax", "digamma", jax.value_and_grad(lambda a: _dirichlet_kl(special.digamma, a))),
    )
    return Job(f"`value_and_grad` of a Dirichlet KL, {concentrations}", (concentrations,), forms)


def _dirichlet_kl(psi: Callable[[jax.Array], jax.Array], alpha: jax.Array) -> jax.Array:
    """The sum over rows of KL(Dirichlet(alpha) || Dirichlet(1, ..., 1))."""
    total = alpha.sum(axis=-1, keepdims=True)
    log_normaliser = special.gammaln(total).sum() - special.gammaln(alpha).sum()
    prior_log_normaliser = len(alpha) * math.lgamma(alpha.shape[-1])
    return log_normaliser - prior_log_normaliser + ((alpha - 1) * (psi(alpha) - psi(total))).sum()
