"""Digamma and its derivatives: SciPy's conventions, mpmath's values."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxfix import _complex_polygamma
from jaxfix._arguments import FLOATS, as_operand, static_size
from jaxfix._primitive import Elementwise

MAX_ORDER = 100


def digamma(x: ArrayLike) -> Array:
    """The derivative of `log(gamma(x))`, correctly rounded up to float32; 1 ULP in float64.

    Args:
      x: A real or complex array. Integers and booleans become floats, as in `jax.scipy.special`.

    Returns:
      An array of the same shape and dtype. The bound holds at roots and next to poles too. Complex
      results are within `16 * eps * max(1, abs(result))`.

    The poles differ, as in SciPy: +0 gives -inf and -0 gives +inf, but a negative integer gives
    NaN. Every float32 below -2**23 is a negative integer.

    >>> print(jaxfix.digamma(jnp.array([1.0, 1.4616321, -1.0])))
    [-5.7721567e-01 -1.2036052e-08            nan]
    >>> print(jax.grad(jaxfix.digamma)(-9.5))
    9.769688
    """
    return _digamma(as_operand("digamma", "x", x))


def trigamma(x: ArrayLike) -> Array:
    """The derivative of `digamma`: correctly rounded in 16 bits, 1 ULP in float32, 2 in float64.

    Args:
      x: A real array. Integers and booleans become floats, as in `jax.scipy.special`.

    Returns:
      An array of the same shape and dtype.

    Zeros, negative integers and -inf give +inf. It grows as `1 / x**2`, so it overflows float16
    below `x = 0.004`, where `digamma` is still finite.

    >>> print(jaxfix.trigamma(jnp.array([2.0, -9.5, -1.0])))
    [0.64493406 9.769688          inf]
    """
    return _trigamma(as_operand("trigamma", "x", x))


def polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    """The n-th derivative of `digamma`: to order 20, within 1 ULP up to float32 and 16 in float64.

    Args:
      n: The order, from 0 to 100: an integer, or an integer array that broadcasts against `x`.
        Orders 0 and 1 equal `digamma` and `trigamma`.
      x: A real array. Integers and booleans become floats, as in `jax.scipy.special`.

    Returns:
      An array of the broadcast shape and the dtype of `x`. From order 1, zeros, negative integers
      and -inf give `(-1)**(n + 1) * inf`.

    A Python `n` out of range raises `ValueError`, but an array or traced one gives NaN, as does the
    derivative of order 100. Even orders have roots at negative `x`; there the bound is in ULPs of
    the two terms that cancel.

    >>> print(jaxfix.polygamma(jnp.arange(3), 1.0))
    [-0.5772157  1.644934  -2.4041138]
    """
    n, x = as_operand("polygamma", "n", n), as_operand("polygamma", "x", x)
    if not jnp.issubdtype(jax.dtypes.result_type(n), jnp.integer):
        raise TypeError(f"polygamma needs an integer for n, got {jax.dtypes.result_type(n)}")
    if isinstance(n, int):
        return _polygamma_of_order(static_size("polygamma", "n", n, MAX_ORDER), x)
    if isinstance(n, np.ndarray | np.generic):
        # Without x64, JAX would wrap a 64-bit order into range.
        n = np.minimum(n, MAX_ORDER + 1) if n.dtype.kind == "u" else np.clip(n, -1, MAX_ORDER + 1)
    return _polygamma(n, x)


@functools.partial(jax.jit, inline=True)
def _digamma(x: Array) -> Array:
    x = jnp.asarray(x)  # Under disable_jit it may still be a Python scalar.
    if jnp.issubdtype(x.dtype, jnp.complexfloating):
        return _complex(0, x)
    return _DIGAMMA.apply(_as_float("digamma", x))[0]


@functools.partial(jax.jit, inline=True)
def _trigamma(x: Array) -> Array:
    return _TRIGAMMA.apply(_as_float("trigamma", jnp.asarray(x)))[0]


@functools.partial(jax.jit, static_argnums=0, inline=True)
def _polygamma_of_order(n: int, x: Array) -> Array:
    x = _as_float("polygamma", jnp.asarray(x), n)
    if n < 2:
        return (_DIGAMMA, _TRIGAMMA)[n].apply(x)[0]
    return _POLYGAMMA.apply(jnp.int32(n), x)[0]


@functools.partial(jax.jit, inline=True)
def _polygamma(n: Array, x: Array) -> Array:
    n, x = jnp.asarray(n), jnp.asarray(x)
    x = _as_float("polygamma", x, n)
    if n.dtype.itemsize > 4:
        n = jnp.where((n >= 0) & (n <= MAX_ORDER), n, MAX_ORDER + 1)
    return _POLYGAMMA.apply(lax.convert_element_type(n, np.int32), x)[0]


def _as_float(op: str, x: Array, *integers: Array | int) -> Array:
    """Converts as `jax.scipy.special` does, where an integer x is first promoted with the order."""
    if x.dtype in FLOATS:
        return x
    if not (jnp.issubdtype(x.dtype, jnp.integer) or x.dtype == np.bool_):
        raise TypeError(f"{op} takes integers and real 16- to 64-bit floats for x, got {x.dtype}")
    dtype, weak = jax.dtypes.result_type(x, *integers, return_weak_type_flag=True)
    return x * 1.0 if weak else x.astype(np.float64 if dtype.itemsize == 8 else np.float32)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _complex(order: int, z: Array) -> Array:
    with jax.numpy_dtype_promotion("standard"):
        if order == 0:
            return _complex_polygamma.digamma(z, _DIGAMMA.apply(z.real)[0])
        return _complex_polygamma.polygamma(order, z)


@_complex.defjvp
def _complex_jvp(order: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return _complex(order, *primals), tangents[0] * _complex(order + 1, *primals)


_DIGAMMA = Elementwise("digamma")
_TRIGAMMA = Elementwise("trigamma")
_POLYGAMMA = Elementwise("polygamma")

_DIGAMMA.define_derivatives(lambda dx, x: dx * _TRIGAMMA(x)[0])
_TRIGAMMA.define_derivatives(lambda dx, x: dx * _POLYGAMMA(jnp.int32(2), x)[0])
# A negative order stays invalid.
_POLYGAMMA.define_derivatives(
    None, lambda dx, n, x: dx * _POLYGAMMA(jnp.where(n < 0, n, n + 1), x)[0]
)
