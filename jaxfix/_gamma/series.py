"""Gamma functions at two points, subtracted term by term so that nothing cancels.

The recurrence moves both points up by a few steps, and Stirling's series (DLMF 5.11.1) gives the
rest. Order -1 is the logarithm of gamma, order 0 is digamma, and so on. The points are `low` and
`high = low + step`.
"""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._special.constants import bernoulli

# By the size of a float: the steps of the recurrence, and the terms that the series needs after it.
_SHIFT = {4: 4, 8: 8}
_TERMS = {4: 6, 8: 13}
# Gammaln needs fewer steps, as it is large where they are too few. More would cancel more.
_GAMMALN_SHIFT = {4: 2, 8: 6}


def shift_of(x: Array) -> int:
    return _SHIFT[x.dtype.itemsize]


def horner(coefficients: Sequence[float], x: Array) -> Array:
    """The constant term comes first."""
    start = jnp.full_like(x, coefficients[-1])
    return functools.reduce(lambda total, c: total * x + c, coefficients[-2::-1], start)


def stirling_coefficients(order: int, like: Array) -> list[float]:
    """Those of z^-(order + 2j) for j = 1, 2, ..., over order! and without the order's sign."""
    return [
        float(bernoulli(j) * math.factorial(j + order - 1) / math.factorial(j))
        / math.factorial(max(order, 0))
        for j in range(2, 2 * _TERMS[like.dtype.itemsize] + 1, 2)
    ]


def _power_gap(power: int, u: Array, v: Array, gap: Array) -> Array:
    """u^power - v^power, from `gap = u - v`."""
    total = last = gap
    for _ in range(power - 1):
        last = last * v
        total = total * u + last
    return total


def series_gap(order: int, u: Array, v: Array, gap: Array) -> Array:
    """The series at z = 1 / u less that at z = 1 / v, from `gap = u - v`."""
    at_v = slope = jnp.zeros_like(gap)
    for coefficient in reversed(stirling_coefficients(order, u)):
        slope, at_v = slope * (u * u) + at_v, at_v * (v * v) + coefficient
    return _power_gap(order + 2, u, v, gap) * at_v + u ** (order + 2) * (u + v) * gap * slope


def reciprocals(low: Array, high: Array, step: Array, k: Array | int) -> tuple[Array, Array, Array]:
    """1 / (low + k), 1 / (high + k) and their difference."""
    u = 1 / (low + k)
    return u, 1 / (high + k), jnp.where(step == np.inf, 1, step / (high + k)) * u


@functools.partial(jax.jit, static_argnums=0)
def polygamma_rise(order: int, low: Array, high: Array, step: Array) -> Array:
    """Polygamma at `high` less that at `low`. All its large terms have one sign."""
    shift = shift_of(low)
    shifted = reciprocals(low, high, step, shift)
    total = series_gap(order, *shifted) + _power_gap(order + 1, *shifted) / 2
    total += _power_gap(order, *shifted) / order if order else jnp.log1p(step / (low + shift))
    for k in reversed(range(shift)):
        total += _power_gap(order + 1, *reciprocals(low, high, step, k))
    return total * float((-1) ** order * math.factorial(order))


def _log1p(x: Array) -> Array:
    """On a CPU, XLA's own rounds 1 + x and leaves it at that."""
    y = 1 + x
    lost = x - (jnp.minimum(y, 2) - 1)  # Without the minimum, XLA would cancel the ones.
    return jnp.log(y) + jnp.where(y < 2, lost / y, 0)


@functools.partial(jax.jit, static_argnames="over_power")
def gammaln_rise(low: Array, step: Array, over_power: bool = False) -> Array:
    """gammaln(low + step) - gammaln(low), and with `over_power`, less step * log(low)."""
    shift, info = _GAMMALN_SHIFT[low.dtype.itemsize], jnp.finfo(low.dtype)
    log_shifted = jnp.log1p(shift / low) if over_power else jnp.log(low + shift)
    u, v, gap = reciprocals(low, low + step, step, shift)
    growth = step / (low + shift)
    log_growth = jnp.log1p(growth)
    mean = jnp.where(abs(growth) < info.eps / 4, 1, log_growth / growth)
    shifted = step * (log_shifted + (log_growth + ((mean - 1) - mean * u / 2)))

    # The recurrence's factors, less 1, two at a time. Past the limit they are lost in the result.
    x, h = (jnp.minimum(y, 2.0 ** (info.nmant + 7)) for y in (low, step))
    pair, pair_gap = x * (x + (shift - 1)), h * (2 * x + h + (shift - 1))
    ratios = (pair_gap / (pair + k * (shift - 1 - k)) for k in reversed(range(shift // 2)))
    excess = functools.reduce(lambda total, ratio: ratio + (total + total * ratio), ratios)
    return (shifted - _log1p(excess)) - series_gap(-1, u, v, gap)


def gammaln_near_two(t: Array) -> Array:
    """gammaln(2 + t) for t from -1/2 to 1/2 (DLMF 5.7.3). Each term adds two bits."""
    powers = range(2, jnp.finfo(t.dtype).nmant // 2 + 1)
    return t * horner([1 - np.euler_gamma, *((-1) ** s * _zeta_less_one(s) / s for s in powers)], t)


@functools.cache
def _zeta_less_one(s: int) -> float:
    """By the Euler-Maclaurin formula (DLMF 25.2.9)."""
    n = Fraction(16)
    total = sum(Fraction(k) ** -s for k in range(2, 16)) + n ** (1 - s) / (s - 1) + n**-s / 2
    for j in range(2, 18, 2):
        total += bernoulli(j) * math.comb(s + j - 2, j - 1) / j * n ** (1 - s - j)
    return float(total)
