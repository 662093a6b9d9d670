"""What is left of a density once its large terms have cancelled on paper.

This follows Loader (2000), "Fast and accurate computation of binomial probabilities". Each gammaln
is split into x log(x) - x and a small remainder, and the large parts gather into deviances.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._gamma.series import horner, reciprocals, series_gap, shift_of, stirling_coefficients


@functools.partial(jax.jit, static_argnames="factorial")
def gammaln_rest(x: Array, factorial: bool = False) -> Array:
    """gammaln(x), or with `factorial` gammaln(x + 1), less x log(x) - x."""
    shift = shift_of(x)
    is_small = x < shift
    z = jnp.where(is_small, x + shift, x)
    u = 1 / z
    product = math.prod(x + k for k in range(int(factorial), shift))
    shifted = z ** (shift - 1) * math.exp(-shift) / product
    factor = jnp.where(is_small, shifted, 1 if factorial else u) * jnp.sqrt(z) * math.sqrt(math.tau)
    rest = jnp.where(is_small & (x > 1e-30), x * jnp.log(z / x), 0)
    return jnp.log(factor) + (rest + u * horner(stirling_coefficients(-1, x), u * u))


def factorial_rest(k: Array) -> Array:
    return jnp.where(k == 0, 0, gammaln_rest(k, factorial=True))


def rising_rest(x: Array, k: Array) -> Array:
    """What is left of gammaln(x + k) - gammaln(x) - gammaln(k + 1)."""
    return jnp.where(k == 0, 0, gammaln_rest(x + k) - gammaln_rest(x) - factorial_rest(k))


@jax.jit
def digamma_rest(x: Array) -> Array:
    """digamma(x) - log(x)."""
    shift = shift_of(x)
    is_small = x < shift
    u = 1 / jnp.where(is_small, x + shift, x)
    steps = jnp.log1p(shift / x) - sum(1 / (x + k) for k in reversed(range(shift)))
    series = u * (0.5 + u * horner(stirling_coefficients(0, x), u * u))
    return jnp.where(is_small, steps, 0) - series


@jax.jit
def digamma_rest_diff(x: Array, h: Array) -> Array:
    """`digamma_rest(x + h) - digamma_rest(x)`, for h >= 0."""
    shift, y = shift_of(x), x + h
    is_small = x < shift
    u, v, gap = reciprocals(x, y, h, jnp.where(is_small, shift, 0).astype(x.dtype))
    # One division a step, scaled so that nothing overflows. The first product could underflow.
    steps = sum(h / 16 / ((y + k) * ((x + k) / 16)) for k in reversed(range(1, shift)))
    steps += h / y * (1 / x)
    steps -= jnp.log1p(h * v * (shift / x))
    return jnp.where(is_small, steps, 0) + (gap / 2 + series_gap(0, u, v, gap))


def digamma_half_rest(x: Array) -> Array:
    """digamma(x + 1/2) - digamma(x) - 1 / (2x), by the duplication formula (DLMF 5.5.8)."""
    shift = shift_of(x)
    u = 1 / (x + shift)
    coefficients = [c * (2 - 0.5 * 4.0**-j) for j, c in enumerate(stirling_coefficients(0, x))]
    steps = sum(0.25 / ((x + k) * (x + k + 0.5) * (x + k + 1)) for k in reversed(range(shift)))
    return steps + u * u * horner(coefficients, u * u)


@jax.jit
def deviance(x: Array, mean: Array, gap: Array, log_mean: Array) -> tuple[Array, Array]:
    """x log(x / mean) - gap, and log(x / mean), from an accurate `gap = x - mean`.

    `log_mean` is used only where the mean or the ratio is too small or too large for a float.
    """
    info = jnp.finfo(x.dtype)
    ratio = x / mean
    fits = (mean >= info.tiny) & (ratio >= info.tiny) & (ratio <= info.max)
    log_ratio = jnp.log(jnp.where(fits, ratio, x)) - jnp.where(fits, 0, log_mean)
    far = jnp.where(x == 0, mean, x * log_ratio - gap)

    # log(x / mean) = 2 atanh(v). For |v| < 1/3, each term of the series adds three bits.
    v = gap / (x + mean)
    tail = v * v * horner([2 / (2 * j + 3) for j in range(info.nmant // 3)], v * v)
    is_near = (abs(v) < 1 / 3) & (x + mean < np.inf)
    near = v * (gap + x * tail)
    return jnp.where(is_near, near, far), jnp.where(is_near, v * (2 + tail), log_ratio)
