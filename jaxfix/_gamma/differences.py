"""`gammaln_diff` and `digamma_diff`, and their derivatives of every order."""

import functools
import math
from fractions import Fraction

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxfix._gamma.operands import Floats, compiled
from jaxfix._gamma.series import gammaln_near_two, gammaln_rise, polygamma_rise
from jaxfix._jax import Formula

_DIGAMMA_ROOT = Fraction("1.4616321449683623412626595423257213284682")
_LARGEST_FACTORIAL = {4: 33, 8: 170}  # By the size of a float, with room for a factor of 2.


@compiled
def gammaln_diff(x: ArrayLike, h: ArrayLike) -> Array:
    """`gammaln(x + h) - gammaln(x)`, within `8 * eps * max(abs(result), min(abs(h), 1))`.

    Args:
      x: A real array. Integers and booleans become floats, as in `jax.scipy.special`.
      h: The step, of either sign. It broadcasts against `x`, and is added to it without rounding.

    Returns:
      An array of the broadcast shape and the promoted dtype. It is NaN unless `x > 0` and
      `x + h > 0`. Its derivatives are those of `digamma_diff`, one order lower.

    Pass the step itself. One that was computed as `y - x` has lost the digits already.

    >>> print(f"{jaxfix.gammaln_diff(1e7, 0.5):.5f}")
    8.05905
    """
    floats = Floats.broadcast("gammaln_diff", x=x, h=h)
    return floats.narrow(GAMMALN_DIFF(*floats.widen(x, h)))


@compiled
def digamma_diff(x: ArrayLike, h: ArrayLike) -> Array:
    """`digamma(x + h) - digamma(x)`, within `8 * eps * abs(result)`.

    Args:
      x, h: As in `gammaln_diff`.

    Returns:
      An array of the broadcast shape and the promoted dtype. It is NaN unless `x > 0` and
      `x + h > 0`. Its derivatives in `x` and `h`, to at least the fourth order, are within
      `32 * eps` of their own size.

    Like `gammaln_diff`, it is composed from JAX ops. It fuses with its neighbours, its last bits
    can differ between devices, and a subnormal operand, sum or result may count as zero. A
    derivative below 1e8 times the smallest normal float may lose digits.

    >>> print(f"{jaxfix.digamma_diff(4e6, 0.5):.4e}")
    1.2500e-07
    """
    floats = Floats.broadcast("digamma_diff", x=x, h=h)
    return floats.narrow(DIGAMMA_DIFF(*floats.widen(x, h)))


def digamma(x: Array) -> Array:
    """For x > 0. Unlike the kernel, it fuses."""
    return GAMMALN_DIFF(x, jnp.zeros((), x.dtype), wrt=(1,))


def _derivative(order: int, wrt: tuple[int, ...], x: Array, h: Array) -> Array:
    """A derivative in x is the next order's difference. One in h leaves only the term at x + h."""
    order += len(wrt)
    value = _at_sum(order, x, h) if 1 in wrt else _difference(order, x, h)
    return jnp.where((x > 0) & (x + h > 0), value, np.nan)


def _difference(order: int, x: Array, h: Array) -> Array:
    low, high, step = jnp.minimum(x, x + h), jnp.maximum(x, x + h), abs(h)
    if order > 0:
        return jnp.sign(h) * polygamma_rise(order, low, high, step)
    # The result is linear in so small a step. It is enlarged, so that no term is flushed to zero.
    info = jnp.finfo(x.dtype)
    is_tiny = step < jnp.minimum(low, 1) * (float(info.tiny) * 4.0 ** (info.nmant + 5))
    scale = 2.0 ** (info.nmant + 7)
    step = jnp.where(is_tiny, step * scale, step)
    rise = polygamma_rise(0, low, high, step) if order == 0 else _gammaln(x, h, low, high, step)
    return jnp.sign(h) * jnp.where(is_tiny, rise / scale, rise)


def _gammaln(x: Array, h: Array, low: Array, high: Array, step: Array) -> Array:
    """A long step from a small x can end at the height where it began, as from 1e-6 to 10.4.

    There the high point is taken from the whole number below it, and that number's factorial meets
    the low point's pole in a product, before the logarithm.
    """
    is_long = (low < 2.5) & (step > 0.75) & ((high > 1) | (low < 1e-9))
    count = _LARGEST_FACTORIAL[x.dtype.itemsize] + 1
    whole = jnp.clip(jnp.floor(high), 1, count)
    beyond = jnp.where(h > 0, (jnp.maximum(x, h) - whole) + jnp.minimum(x, h), x - whole)
    rise = gammaln_rise(jnp.where(is_long, whole, low), jnp.where(is_long, beyond, step))

    factorials = jnp.asarray([float(math.factorial(n)) for n in range(count)], x.dtype)
    factorial = jnp.take(factorials, whole.astype(np.int32) - 1, mode="clip")
    nearest = jnp.round(low)
    factor = jnp.where(nearest < 2, low, 1) * jnp.where(nearest < 1, 1 + low, 1)
    long = (jnp.log(factorial * factor) + rise) - gammaln_near_two(low - nearest)
    return jnp.where((step == 0) | (step == np.inf), step, jnp.where(is_long, long, rise))


def _at_sum(order: int, x: Array, h: Array) -> Array:
    large, small = jnp.maximum(x, h), jnp.minimum(x, h)
    y = large + small
    if order > 0:
        infinity = jnp.array(np.inf, x.dtype)
        return -polygamma_rise(order, y, infinity, infinity)
    # Digamma is its own difference from its root, and the distance to that is exact.
    root = float(x.dtype.type(_DIGAMMA_ROOT))
    lost = jnp.where(y < 2, small - (y - large), 0) - float(_DIGAMMA_ROOT - Fraction(root))
    step = (y - root) + lost
    return jnp.sign(step) * polygamma_rise(0, jnp.minimum(y, root), jnp.maximum(y, root), abs(step))


GAMMALN_DIFF = Formula("gammaln_diff", functools.partial(_derivative, -1), 2)
DIGAMMA_DIFF = Formula("digamma_diff", functools.partial(_derivative, 0), 2)
