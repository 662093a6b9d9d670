"""Densities over an axis of classes: a term for each class, and one for the row.

Each class's term has the whole density's slopes, so the row's part adds none.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxfix._gamma import terms
from jaxfix._gamma.operands import Floats


def excess(p: Array, axis: int = -1) -> Array:
    """How far a row sums above 1. The leading bits of its entries add up without rounding."""
    grid = 2.0 ** (jnp.finfo(p.dtype).nmant - 1)
    leading = jnp.round(lax.stop_gradient(p) * grid) * (1 / grid)
    return (leading.sum(axis) - 1) + (p - leading).sum(axis)


def _others(a: Array, axis: int = -1) -> Array:
    """The row's sum without each entry. It is no subtraction for one that dwarfs the others."""
    total = a.sum(axis, keepdims=True)
    dominates = a > 0.75 * total
    return jnp.where(dominates, jnp.where(dominates, 0, a).sum(axis, keepdims=True), total - a)


def multinomial(k: Array, p: Array, excess: Array) -> Array:
    n = k.sum(-1)
    classes = terms.multinomial_class(k, p, n[..., None]).sum(-1)
    return classes + terms.multinomial_row(n) + lax.stop_gradient(n * excess)


def multinomial_by_logits(k: Array, logits: Array) -> Array:
    n = k.sum(-1)
    classes = terms.multinomial_class_by_log(k, jax.nn.log_softmax(logits), n[..., None]).sum(-1)
    return classes + terms.multinomial_row(n)


def dirichlet(x: Array, a: Array, excess: Array, axis: int = -1) -> Array:
    total = a.sum(axis)
    classes = terms.dirichlet_class(x, a, _others(a, axis)).sum(axis)
    return classes + terms.dirichlet_row(total) + lax.stop_gradient(total * excess)


def dirichlet_multinomial(floats: Floats, counts: Any, a: Any) -> Array:
    counts, (a,) = jnp.asarray(counts), floats.widen(a)
    if jnp.issubdtype(counts.dtype, jnp.inexact):
        (counts,) = floats.widen(counts)
    (k,), others = floats.widen(counts), floats.less(counts.sum(-1, keepdims=True), counts)
    classes = terms.urn_class(k, a, others, _others(a)).sum(-1)
    return classes + terms.urn_row(a.sum(-1), k.sum(-1))


def beta_binomial(k: Array, m: Array, a: Array, b: Array) -> Array:
    return terms.urn_class(k, a, m, b) + terms.urn_class(m, b, k, a) + terms.urn_row(a + b, k + m)
