"""Digamma and its derivatives: SciPy's conventions, mpmath's values."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxfix._common.arguments import as_operand, require_broadcastable, static_size
from jaxfix._common.dtypes import FLOATS, default_int
from jaxfix._common.errors import explained
from jaxfix._common.narrowing import would_wrap
from jaxfix._jax import Elementwise, with_tangents
from jaxfix._plain import special
from jaxfix._special import complex_polygamma
from jaxfix._special.constants import MAX_ORDER

MAX_COMPLEX_ORDER = 2


def digamma(x: ArrayLike) -> Array:
    """The derivative of `log(gamma(x))`, correctly rounded up to float32; 1 ULP in float64.

    Args:
      x: A real or complex array. Integers and booleans become floats, as in `jax.scipy.special`.

    Returns:
      An array of the same shape and dtype. The bound holds at roots and next to poles too. Complex
      results are within `16 * eps * max(1, abs(result))`, and within `16 * eps * abs(result)` up
      to 0.01 from the roots at 1.46 and -0.50.

    The poles differ, as in SciPy: +0 gives -inf and -0 gives +inf, but a negative integer gives
    NaN. Every float32 below -2**23 is a negative integer.

    >>> print(jaxfix.digamma(jnp.array([1.0, 1.4616321, -1.0])))
    [-5.7721567e-01 -1.2036052e-08            nan]
    >>> print(jax.grad(jaxfix.digamma)(-9.5))
    9.769688
    """
    return _of_order("digamma", 0, _as_argument("digamma", x))


def trigamma(x: ArrayLike) -> Array:
    """The derivative of `digamma`: correctly rounded in 16 bits, 1 ULP in float32, 2 in float64.

    Args:
      x: A real or complex array. Integers and booleans become floats, as in `jax.scipy.special`.

    Returns:
      An array of the same shape and dtype. Complex results are within
      `16 * eps * max(1, abs(result))`.

    Zeros, negative integers and -inf give +inf. It grows as `1 / x**2`, so it overflows float16
    below `x = 0.004`, where `digamma` is still finite.

    >>> print(jaxfix.trigamma(jnp.array([2.0, -9.5, -1.0])))
    [0.64493406 9.769688          inf]
    """
    return _of_order("trigamma", 1, _as_argument("trigamma", x))


def polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    """The n-th derivative of `digamma`: to order 20, within 1 ULP up to float32 and 16 in float64.

    Args:
      n: The order, from 0 to 100: an integer, or an integer array that broadcasts against `x`.
        Orders 0 and 1 equal `digamma` and `trigamma`.
      x: A real array. Integers and booleans become floats, as in `jax.scipy.special`. It may be
        complex if `n` is a Python or NumPy scalar up to 2, with the bound of `trigamma`.

    Returns:
      An array of the broadcast shape and the dtype of `x`. From order 1, zeros, negative integers
      and -inf give `(-1)**(n + 1) * inf`.

    A Python or NumPy scalar `n` out of range raises `ValueError`, but an array or a traced one
    gives NaN, as does the derivative of order 100. Even orders have roots at negative `x`; there
    the bound is in ULPs of the two terms that cancel.

    >>> print(jaxfix.polygamma(jnp.arange(3), 1.0))
    [-0.5772157  1.644934  -2.4041138]
    """
    op = "polygamma"
    n, x = as_operand(op, "n", n), _as_argument(op, x)
    if not jnp.issubdtype(jax.dtypes.result_type(n), jnp.integer):
        raise TypeError(f"{op} needs an integer for n, got {jax.dtypes.result_type(n)}")
    if isinstance(n, int | np.integer):
        order = static_size(op, "n", n, MAX_ORDER)
        return _of_order(op, order, x, n.dtype if isinstance(n, np.integer) else None)
    if isinstance(n, np.ndarray):
        # Without x64, JAX would wrap a 64-bit order into range.
        n = np.minimum(n, MAX_ORDER + 1) if n.dtype.kind == "u" else np.clip(n, -1, MAX_ORDER + 1)
    return _of_orders(n, x)


def _as_argument(op: str, x: Any) -> Any:
    """An integer too large for JAX's integers becomes a float on the host."""
    x = as_operand(op, "x", x)
    if type(x) is int and abs(x) > np.iinfo(default_int()).max:
        with explained(f"{op} needs an x that a float holds:"):
            return float(x)
    return x.astype(np.float32) if would_wrap(x) else x


@functools.partial(jax.jit, static_argnums=(0, 1, 3), inline=True)
def _of_order(op: str, n: int, x: Array, order_dtype: np.dtype | None = None) -> Array:
    x = jnp.asarray(x)  # Under disable_jit it may still be a Python scalar.
    if jnp.issubdtype(x.dtype, jnp.complexfloating) and n <= MAX_COMPLEX_ORDER:
        return _complex(n, x)
    orders = [n if order_dtype is None else order_dtype] if op == "polygamma" else []
    return _real(n, _as_float(op, x, *orders))


def _real(n: int, x: Array) -> Array:
    if n < 2:
        return (_DIGAMMA, _TRIGAMMA)[n](x=x)[0]
    return _POLYGAMMA(n=jnp.int32(n), x=x)[0]


@functools.partial(jax.jit, inline=True)
def _of_orders(n: Array, x: Array) -> Array:
    n, x = jnp.asarray(n), jnp.asarray(x)
    require_broadcastable("polygamma", n=n, x=x)
    x = _as_float("polygamma", x, n)
    if n.dtype.itemsize > 4:
        n = jnp.where((n >= 0) & (n <= MAX_ORDER), n, MAX_ORDER + 1)
    return _POLYGAMMA(n=lax.convert_element_type(n, np.int32), x=x)[0]


def _as_float(op: str, x: Array, *integers: Array | np.dtype | int) -> Array:
    """Converts as `jax.scipy.special` does, where an integer x is first promoted with the order."""
    if x.dtype in FLOATS:
        return x
    if jnp.issubdtype(x.dtype, jnp.complexfloating):
        raise TypeError(
            f"{op} takes a complex x only if n is a Python integer up to {MAX_COMPLEX_ORDER}, "
            f"got {x.dtype} with another n"
        )
    if not (jnp.issubdtype(x.dtype, jnp.integer) or x.dtype == np.bool_):
        raise TypeError(
            f"{op} takes integers and 16- to 64-bit floats for x, got {x.dtype}. "
            "Convert it with astype."
        )
    with explained(f"{op} cannot promote an integer x with n. Convert x to a float."):
        dtype, weak = jax.dtypes.result_type(x, *integers, return_weak_type_flag=True)
    return x * 1.0 if weak else x.astype(np.float64 if dtype.itemsize == 8 else np.float32)


def _complex(order: int, z: Array) -> Array:
    with jax.numpy_dtype_promotion("standard"):
        on_real_axis = functools.partial(_real, order)
        value = complex_polygamma.polygamma(order, lax.stop_gradient(z), on_real_axis)
    return _with_next_order(value, {"z": z}, order=order)


_with_next_order = with_tangents(
    "complex_polygamma",
    lambda _, inputs, moving, order: moving["z"] * _complex(order + 1, inputs["z"]),
)

_DIGAMMA = Elementwise("digamma", special.digamma)
_TRIGAMMA = Elementwise("trigamma", special.trigamma)
_POLYGAMMA = Elementwise("polygamma", special.polygamma)

_DIGAMMA.define_derivatives(x=lambda dx, x: dx * _TRIGAMMA(x=x)[0])
_TRIGAMMA.define_derivatives(x=lambda dx, x: dx * _POLYGAMMA(n=jnp.int32(2), x=x)[0])
# A negative order stays invalid.
_POLYGAMMA.define_derivatives(
    x=lambda dx, n, x: dx * _POLYGAMMA(n=jnp.where(n < 0, n, n + 1), x=x)[0]
)
