"""Digamma and its derivatives on the real line.

With s = n + 1, the derivative of order n is (-1)^s n! times the sum of (x + k)^-s over all k >= 0
(DLMF 25.11.12). The first terms are added, and the Euler-Maclaurin formula gives the rest. A
negative x is reflected (DLMF 5.15.6).
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._plain import floats
from jaxfix._special.constants import MAX_ORDER, bernoulli

# By the size of a float: how many terms are added, and how many corrections follow.
_TERMS = {4: 6, 8: 10}
_CORRECTIONS = {4: 4, 8: 9}

# n! is its digits times 2 to its octaves.
_DIGITS, _OCTAVES = zip(*(math.frexp(math.factorial(n)) for n in range(MAX_ORDER + 1)), strict=True)


def digamma(x: Array) -> list[Array]:
    x = floats.widened(x)
    terms = _shifts(x)
    beyond = terms.pop()
    value = jnp.log(beyond) - _corrections(1, beyond) / beyond - sum(1 / t for t in terms[::-1])
    reflected = value - math.pi / jnp.tan(math.pi * (x - jnp.round(x)))
    return [jnp.where(x < 0, jnp.where(x == jnp.floor(x), floats.NAN, reflected), value)]


def trigamma(x: Array) -> list[Array]:
    x = floats.widened(x)
    terms = _shifts(x)
    beyond = terms.pop()
    rest = (1 + _corrections(2, beyond) / beyond) / beyond
    value = rest + sum(_rounded((1 / t) ** 2) for t in terms[::-1])
    reflected = _rounded((math.pi / jnp.sin(math.pi * (x - jnp.round(x)))) ** 2) - value
    return [jnp.where(x < 0, jnp.where(x == jnp.floor(x), floats.INFINITY, reflected), value)]


def polygamma(n: Array, x: Array) -> list[Array]:
    value = _of_higher_order(jnp.clip(n, 2, MAX_ORDER), floats.widened(x))
    value = jnp.where(n == 0, digamma(x)[0], jnp.where(n == 1, trigamma(x)[0], value))
    return [jnp.where((n < 0) | (n > MAX_ORDER), floats.NAN, value)]


def _rounded(product: Array) -> Array:
    """Keeps it from fusing with the next addition, which it would do in some programs only."""
    return jnp.where(jnp.isnan(product), floats.NAN, product)


def _shifts(x: Array) -> list[Array]:
    """x + k for each term and for the rest, after reflection. -0 keeps its sign."""
    start = jnp.where(x < 0, 1 - x, x)
    return [start, *(start + k for k in range(1, _TERMS[x.dtype.itemsize] + 1))]


def _corrections(s: Array | int, y: Array) -> Array:
    """The sum of (y / (y + k))^s over k >= 0, less its integral (DLMF 25.11.43)."""
    total, inverse = jnp.zeros_like(y), 1 / y
    for j in range(_CORRECTIONS[y.dtype.itemsize], 0, -1):
        growth = (s + 2 * j - 1) * (s + 2 * j) * inverse**2
        total = _rounded(total * growth) + float(bernoulli(2 * j) / math.factorial(2 * j))
    return _rounded(total * s * inverse) + 0.5


def _of_higher_order(n: Array, x: Array) -> Array:
    s, sign = (n + 1).astype(x.dtype), jnp.where(n % 2, 1, -1).astype(x.dtype)
    k = jnp.arange(_TERMS[x.dtype.itemsize] + 1, dtype=x.dtype)

    def log_falloff(start: Array, step: Array) -> Array:
        """The logarithm of (start / (start + step))^s. A power of the ratio would lose s ULPs."""
        return -s * jnp.log1p(step / start)

    def rest(start: Array) -> Array:
        # XLA would take this reciprocal itself, but only where one order serves many values.
        return _rounded((start + k[-1]) * (1 / (s - 1))) + _corrections(s, start + k[-1])

    def series(start: Array, weights: Array | int, last: Array) -> Array:
        """n! times the weighted sum of (start + k)^-s, scaled so that only the result overflows."""
        terms = _rounded(jnp.exp(log_falloff(start, k)) * jnp.where(k == k[-1], last, weights))
        total = sum(terms[::-1])  # In one order, whatever the batch's shape.
        fraction, exponent = floats.split(start)
        digits, octaves = jnp.asarray(_DIGITS, x.dtype)[n], jnp.asarray(_OCTAVES, np.int32)[n]
        return floats.scaled(digits * total * fraction**-s, octaves - exponent * (n + 1))

    start = jnp.where(x < 0, 1 - x, x)
    value = series(start, 1, rest(start))

    # The poles on either side of a negative x are taken in pairs, as they cancel at even orders.
    offset = x - jnp.round(x)
    near, gap = abs(offset), 1 - 2 * abs(offset)
    excess = jnp.expm1(log_falloff(near + k, gap))
    last = rest(near) + _rounded(sign * (1 + excess[-1]) * rest(near + gap))
    poles = series(near, 1 + sign + sign * excess, last)
    poles = jnp.where((gap == 0) & (sign < 0), 0, jnp.where(offset < 0, sign, 1) * poles)
    reflected = jnp.where(jnp.isinf(poles), poles, poles - sign * value)

    value = jnp.where(x < 0, reflected, jnp.where(x == np.inf, 0, value))
    return sign * jnp.where(
        (x <= 0) & (x == jnp.floor(x)), floats.INFINITY, jnp.where(x != x, x, value)
    )
