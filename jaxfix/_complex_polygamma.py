"""Complex digamma and its derivatives, composed from JAX ops.

The left half plane is reflected (DLMF 5.5.4). In the right one, the recurrence moves the argument
out to where the asymptotic series (DLMF 5.11.2, 5.15.8) has converged.
"""

import functools
import math
from fractions import Fraction
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_SHIFT = 10
_SERIES_TERMS = 9


def digamma(z: Array, on_axis: Array) -> Array:
    """psi(z), given `on_axis` = psi(Re z)."""
    left = z.real < 0
    w = jnp.where(left, 1 - z, z)
    angle = _Angle.of(z)
    beside_log = _sum_without_log(0, w)
    far = jnp.log(w + _SHIFT) + beside_log - jnp.where(left, math.pi * angle.cot(), 0)

    # Near a negative root, a logarithm of up to 36 cancels against the cotangent. The real kernel
    # has done that exactly, and what is added to it here is no larger than the result.
    step = (
        jnp.log(lax.complex(jnp.ones_like(w.real), w.imag / (w.real + _SHIFT)))
        + (beside_log - _sum_without_log(0, w.real))
        + math.pi * 1j * _complex(angle.tanh / angle.sin) / angle.sin_over_cosh()
    )
    near_axis = left & (2 * abs(z.imag) < abs(z.real - jnp.round(z.real)))
    value = jnp.where(near_axis, _complex(on_axis) + step, far)

    # As in SciPy, a pole has no direction in the complex plane.
    is_pole = (z.real <= 0) & (z.real == jnp.round(z.real))
    real = jnp.where(is_pole, complex(math.nan, math.nan), _complex(on_axis))
    return jnp.where(z.imag == 0, real, value)


def polygamma(order: int, z: Array) -> Array:
    """The derivative of psi of this order, from 1."""
    left = z.real < 0
    right = _sum_without_log(order, jnp.where(left, 1 - z, z))

    # The derivative of cot is (-1)^n (1 + c^2) P(c). Multiplied out, it would cancel off the axis.
    factor = np.polynomial.Polynomial([1.0])
    for _ in range(order - 1):
        factor = (np.polynomial.Polynomial([1, 0, 1]) * factor).deriv()
    angle = _Angle.of(z)
    poles = _horner([math.pi ** (order + 1) * float(c) for c in factor.coef], angle.cot())
    poles *= _complex(angle.sech_squared) / angle.sin_over_cosh() / angle.sin_over_cosh()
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
    coefficients = [
        float(_bernoulli(2 * j) * math.factorial(2 * j + order - 1) / math.factorial(2 * j))
        for j in range(1, _SERIES_TERMS + 1)
    ]
    factorial = float(math.factorial(order))
    total = t * (factorial / 2 + t * _horner(coefficients, t * t))
    if order:
        total = (total + factorial / order) * t**order
    for k in reversed(range(_SHIFT)):
        total += factorial * (1 / (w + k)) ** (order + 1)
    return total if order % 2 else -total


@functools.cache
def _bernoulli(n: int) -> Fraction:
    earlier = sum((math.comb(n + 1, k) * _bernoulli(k) for k in range(n)), Fraction(0))
    return -earlier / (n + 1) if n else Fraction(1)


def _horner(coefficients: list[float], x: Array) -> Array:
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _complex(x: Array) -> Array:
    return lax.complex(x, jnp.zeros_like(x))
