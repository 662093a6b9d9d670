"""Complex digamma and its derivatives, composed from JAX ops.

The left half plane is reflected (DLMF 5.5.4). In the right one, the recurrence moves the argument
out to where the asymptotic series (DLMF 5.11.2, 5.15.8) has converged.

Every element goes through every formula. Where one does not apply it gets a harmless argument, so
that `debug_nans` and `checkify` see no NaN and no division by zero that the result does not have.
"""

import decimal
import functools
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._special.constants import bernoulli

_SHIFT = 10
_SERIES_TERMS = 9

# The roots of psi on either side of 0, as the nearest float64.
_ROOTS = (1.4616321449683622, -0.5040830082644554)
# A Taylor series serves a square around each root that reaches this share of the way to a pole.
_ROOT_REACH = 1 / 8

_HARMLESS = 0.25 + 0.25j


def polygamma(order: int, z: Array, on_real_axis: Callable[[Array], Array]) -> Array:
    """The derivative of psi of this order, given the same function of a real argument."""
    is_real = z.imag == 0
    left = jnp.minimum(z.real, 0)
    near_axis = 2 * abs(z.imag) < abs(left - jnp.round(left))
    on_axis = _complex(on_real_axis(jnp.where(is_real | (near_axis & (order == 0)), z.real, 1)))
    off_axis = jnp.where(is_real, _HARMLESS, z)
    if order == 0:
        value = _digamma(off_axis, near_axis & ~is_real, on_axis)
    else:
        value = _derivative(order, off_axis)

    # As in SciPy, a pole has no direction in the complex plane.
    is_pole = is_real & (z.real <= 0) & (z.real == jnp.round(z.real))
    nan = 0 / jnp.where(is_pole, 0, jnp.ones_like(z.real))
    return jnp.where(is_pole, lax.complex(nan, nan), jnp.where(is_real, on_axis, value))


def _digamma(z: Array, near_axis: Array, on_axis: Array) -> Array:
    """psi(z) off the real axis, given `on_axis` = psi(Re z) where z is near its negative half."""
    left = z.real < 0
    w = jnp.where(left, 1 - z, z)
    angle = _Angle.of(jnp.where(left, z, _HARMLESS))
    beside_log = _sum_without_log(0, w)
    far = jnp.log(w + _SHIFT) + beside_log - jnp.where(left, math.pi * angle.cot(), 0)

    # Near a negative root, a logarithm of up to 36 cancels against the cotangent. The real kernel
    # has done that exactly, and what is added to it here is no larger than the result.
    w = jnp.where(near_axis, w, _HARMLESS)
    slope = jnp.where(near_axis, angle.tanh, 0) / jnp.where(near_axis, angle.sin, 1)
    step = (
        jnp.log(lax.complex(jnp.ones_like(w.real), w.imag / (w.real + _SHIFT)))
        + (beside_log - _sum_without_log(0, w.real))
        + math.pi * 1j * _complex(slope) / angle.sin_over_cosh()
    )
    value = jnp.where(near_axis, on_axis + step, far)
    for root in _ROOTS:
        value = _refined_near(root, z, value)
    return value


def _refined_near(root: float, z: Array, value: Array) -> Array:
    """Around the float nearest to a root, z's offset is exact and the series hardly cancels."""
    info = np.finfo(z.dtype)
    centre = float(info.dtype.type(root))
    to_pole = abs(centre - min(round(centre), 0))
    near = jnp.maximum(abs(z.real - centre), abs(z.imag)) < _ROOT_REACH * to_pole
    terms = 1 + math.ceil(math.log(info.eps, math.sqrt(2) * _ROOT_REACH))
    series = _horner(_taylor_coefficients(centre, terms), jnp.where(near, z - centre, 0))
    return jnp.where(near, series, value)


@functools.cache
def _taylor_coefficients(x: float, count: int) -> list[float]:
    """psi_n(x) / n! from n = 0, by the same recurrence and series, to about 1e-38."""
    shift = 100
    with decimal.localcontext(decimal.Context(prec=50)):
        t = 1 / (Decimal(x) + shift)
        coefficients = []
        for n in range(count):
            total = (t**n / n if n else t.ln()) + t ** (n + 1) / 2
            total += sum((Decimal(x) + k) ** -(n + 1) for k in range(shift))
            for j in range(1, _SERIES_TERMS + 1):
                term = _series_coefficient(n, j) / math.factorial(n)
                total += t ** (n + 2 * j) * term.numerator / term.denominator
            coefficients.append(float(total if n % 2 else -total))
    return coefficients


def _derivative(order: int, z: Array) -> Array:
    """The derivative of psi of this order, from 1, off the real axis."""
    left = z.real < 0
    right = _sum_without_log(order, jnp.where(left, 1 - z, z))

    # The derivative of cot is (-1)^n (1 + c^2) P(c). Multiplied out, it would cancel off the axis.
    factor = np.polynomial.Polynomial([1.0])
    for _ in range(order - 1):
        factor = (np.polynomial.Polynomial([1, 0, 1]) * factor).deriv()
    angle = _Angle.of(jnp.where(left, z, _HARMLESS))
    poles = _horner([math.pi ** (order + 1) * float(c) for c in factor.coef], angle.cot())
    # XLA would turn two divisions into one by a square, whose smaller part can underflow.
    inverse = 1 / angle.sin_over_cosh()
    poles *= _complex(angle.sech_squared) * inverse * inverse
    return jnp.where(left, (-1) ** order * (right - poles), right)


class _Angle(NamedTuple):
    """Functions of a + ib = pi (z - round(Re z)) that cannot overflow."""

    sin: Array
    cos: Array
    tanh: Array
    sech_squared: Array

    @classmethod
    def of(cls, z: Array) -> "_Angle":
        d = z.real - jnp.round(z.real)
        decay = jnp.exp(-2 * math.pi * abs(z.imag))
        return cls(
            sin=jnp.sin(math.pi * d),
            cos=jnp.sin(math.pi * (0.5 - abs(d))),
            tanh=jnp.tanh(math.pi * z.imag),
            sech_squared=4 * decay / (1 + decay) ** 2,
        )

    def sin_over_cosh(self) -> Array:
        return lax.complex(self.sin, self.cos * self.tanh)

    def cot(self) -> Array:
        return lax.complex(self.cos, -self.sin * self.tanh) / self.sin_over_cosh()


def _sum_without_log(order: int, w: Array) -> Array:
    """psi_order(w) for Re w >= 0, but for the term ln(w + _SHIFT) of order 0."""
    t = 1 / (w + _SHIFT)
    coefficients = [float(_series_coefficient(order, j)) for j in range(1, _SERIES_TERMS + 1)]
    factorial = float(math.factorial(order))
    total = t * (factorial / 2 + t * _horner(coefficients, t * t))
    if order:
        total = (total + factorial / order) * t**order
    for k in reversed(range(_SHIFT)):
        total += factorial * (1 / (w + k)) ** (order + 1)
    return total if order % 2 else -total


def _series_coefficient(order: int, j: int) -> Fraction:
    return bernoulli(2 * j) * math.factorial(2 * j + order - 1) / math.factorial(2 * j)


def _horner(coefficients: list[float], x: Array) -> Array:
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _complex(x: Array) -> Array:
    return lax.complex(x, jnp.zeros_like(x))
