"""The remainder family: NumPy's values, `jax.numpy`'s broadcasting and type promotion."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxfix._arguments import FLOATS, as_operand
from jaxfix._primitive import Elementwise


def remainder(x1: ArrayLike, x2: ArrayLike) -> Array:
    """The remainder of floor division, with the divisor's sign: `np.remainder`, bit for bit.

    Args:
      x1: The dividend: booleans, 8- to 64-bit integers or 16- to 64-bit floats.
      x2: The divisor. It broadcasts against `x1`.

    Returns:
      An array of the broadcast shape and the promoted dtype. Integer `x % 0` is 0.

    A tiny negative dividend can round to the divisor itself, as in NumPy: `-1e-10 % 1` is 1 in
    float32. A Python integer that the result's dtype cannot hold raises `OverflowError`.

    >>> print(jaxfix.remainder(jnp.array([1e9, -1e9]), jnp.pi))
    [1.024195  2.1173978]
    """
    return _divide(_REMAINDER, "remainder", x1, x2)[0]


mod = remainder


def fmod(x1: ArrayLike, x2: ArrayLike) -> Array:
    """The remainder of truncating division, with the dividend's sign: `np.fmod`, bit for bit.

    Shapes and dtypes are those of `remainder`. This is C's `%`, and not Python's.

    >>> print(jaxfix.fmod(jnp.array([7, -7]), 3))
    [ 1 -1]
    """
    return _divide(_FMOD, "fmod", x1, x2)[0]


def floor_divide(x1: ArrayLike, x2: ArrayLike) -> Array:
    """The quotient that goes with `remainder`: `np.floor_divide`, bit for bit.

    Shapes and dtypes are those of `remainder`. Integer `x // 0` is 0. This is not
    `floor(x1 / x2)`, which rounds before it floors.

    >>> print(jaxfix.floor_divide(1.0, 0.1))
    9.0
    """
    return _divide(_FLOOR_DIVIDE, "floor_divide", x1, x2)[0]


def divmod(x1: ArrayLike, x2: ArrayLike) -> tuple[Array, Array]:
    """`(floor_divide(x1, x2), remainder(x1, x2))`, in one pass.

    An integer divisor of 0 gives `(0, 0)`, as in NumPy, and raises nothing.

    >>> print(*jaxfix.divmod(jnp.array([7, -7, 3]), jnp.array([2, 2, 0])))
    [ 3 -4  0] [1 1 0]
    """
    quotient, rest = _divide(_DIVMOD, "divmod", x1, x2)
    return quotient, rest


def _divide(kernel: Elementwise, name: str, x1: ArrayLike, x2: ArrayLike) -> list[Array]:
    operands = as_operand(name, "x1", x1), as_operand(name, "x2", x2)
    dtype, weak = jax.dtypes.result_type(*operands, return_weak_type_flag=True)
    if dtype == np.bool_:
        dtype = np.dtype(np.int32)
    if jnp.issubdtype(dtype, jnp.complexfloating):
        raise TypeError(f"{name} is not defined for complex numbers, got {dtype}")
    if dtype not in _DTYPES:
        raise TypeError(f"{name} takes 8- to 64-bit integers and 16- to 64-bit floats, got {dtype}")
    converted = (_convert_python_scalar(x, dtype, weak) for x in operands)
    return _divide_promoted(kernel, dtype, weak, *converted)


def _convert_python_scalar(x: Any, dtype: np.dtype, weak: bool) -> Any:
    """Converts with NumPy, because JAX would wrap an integer and may flush a subnormal."""
    if type(x) not in (bool, int, float):
        return x
    if jnp.issubdtype(dtype, jnp.integer):
        if not np.iinfo(dtype).min <= x <= np.iinfo(dtype).max:
            raise OverflowError(f"Python integer {x} is out of bounds for {dtype}")
        converted = np.asarray(x, dtype)
    else:
        converted = np.asarray(float(x)).astype(dtype)
    # Only a Python scalar is weakly typed. This one has nothing left to round.
    return converted.item() if weak else converted


@functools.partial(jax.jit, static_argnums=(0, 1, 2), inline=True)
def _divide_promoted(
    kernel: Elementwise, dtype: np.dtype, weak: bool, x1: Array, x2: Array
) -> list[Array]:
    x1, x2 = jnp.asarray(x1), jnp.asarray(x2)  # They arrive unconverted under disable_jit.
    if weak:
        # Promoting against a Python scalar is the public way to convert and stay weakly typed.
        zero = 0.0 if dtype in FLOATS else 0
        x1, x2 = (x if x.dtype == dtype else jnp.where(True, x, zero) for x in (x1, x2))
        return kernel.apply(x1, x2)
    return kernel.apply(x1.astype(dtype), x2.astype(dtype))


_DTYPES = FLOATS | {np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)}

_REMAINDER = Elementwise("remainder")
_FMOD = Elementwise("fmod")
_FLOOR_DIVIDE = Elementwise("floor_divide")
_TRUNC_DIVIDE = Elementwise("trunc_divide")
_DIVMOD = Elementwise("divmod", count=2)


def _differentiate(rest: Elementwise, quotient: Elementwise) -> None:
    # rest = x - q y, where q is piecewise constant.
    rest.define_derivatives(lambda dx, x, y: dx, lambda dy, x, y: -quotient(x, y)[0] * dy)
    quotient.define_derivatives(None, None)


_differentiate(_REMAINDER, _FLOOR_DIVIDE)
_differentiate(_DIVMOD, _FLOOR_DIVIDE)
_differentiate(_FMOD, _TRUNC_DIVIDE)
