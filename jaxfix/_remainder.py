"""The remainder family: NumPy's values, `jax.numpy`'s broadcasting and type promotion."""

import functools
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxfix._arguments import FLOATS, as_operand, require_broadcastable
from jaxfix._errors import explained
from jaxfix._narrowing import refuse_wrapping
from jaxfix._primitive import Elementwise


def remainder(x1: ArrayLike, x2: ArrayLike) -> Array:
    """The remainder of floor division, with the divisor's sign: `np.remainder`, bit for bit.

    Args:
      x1: The dividend: booleans, 8- to 64-bit integers or 16- to 64-bit floats.
      x2: The divisor. It broadcasts against `x1`.

    Returns:
      An array of the broadcast shape and the promoted dtype. Integer `x % 0` is 0.

    A tiny negative dividend can round to the divisor itself, as in NumPy: `-1e-10 % 1` is 1 in
    float32. A Python integer that the result's dtype cannot hold raises `OverflowError`, as does a
    NumPy one that needs `jax_enable_x64`. A uint32 beside a signed array keeps its value, but the
    result is then int32, and wraps if it must.

    >>> print(jaxfix.remainder(jnp.uint32(3_000_000_000), jnp.array([7, -7])))
    [ 4 -3]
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
    `floor(x1 / x2)`, which rounds before it floors. Like NumPy's, a float quotient can be one off
    the true floor from 2**22 (2**51 in float64): `34e6 // 7` is 4857141 in float32, not 4857142.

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


def _divide(kernel: Elementwise, op: str, x1: ArrayLike, x2: ArrayLike) -> list[Array]:
    x1, x2 = as_operand(op, "x1", x1), as_operand(op, "x2", x2)
    try:
        dtype, weak = jax.dtypes.result_type(x1, x2, return_weak_type_flag=True)
    except (TypeError, ValueError):
        with explained(f"{op} cannot promote x1 and x2 to one dtype. Convert one with astype."):
            raise
    if dtype == np.bool_:
        dtype = np.dtype(np.int32)
    if dtype not in _DTYPES:
        raise TypeError(
            f"{op} takes 8- to 64-bit integers and real 16- to 64-bit floats for x1 and x2, "
            f"got {dtype}. Convert them with astype."
        )
    # Wrapping keeps the low bits, which are all that a remainder by a power of two reads.
    if not (kernel is _REMAINDER and type(x2) is int and abs(x2).bit_count() == 1):
        refuse_wrapping(op, "x1", x1)
    refuse_wrapping(op, "x2", x2)
    x1 = _convert_python_scalar(op, "x1", x1, dtype, weak)
    x2 = _convert_python_scalar(op, "x2", x2, dtype, weak)
    return _divide_promoted(kernel, op, dtype, weak, x1, x2)


def _convert_python_scalar(op: str, name: str, x: Any, dtype: np.dtype, weak: bool) -> Any:
    """Converts with NumPy, because JAX would wrap an integer and may flush a subnormal."""
    if type(x) not in (bool, int, float):
        return x
    integral = dtype.kind in "iu"
    least, most = (np.iinfo(dtype).min, np.iinfo(dtype).max) if integral else _FLOAT64_RANGE
    if type(x) is int and not least <= x <= most:
        raise OverflowError(
            f"{op} got {name} = {x}, and the Python integer {x} is out of bounds for {dtype}. "
            "Give the other operand a dtype that holds it; 64 bits need jax_enable_x64."
        )
    converted = np.asarray(x, dtype) if integral else np.asarray(float(x)).astype(dtype)
    # Only a Python scalar is weakly typed. This one has nothing left to round.
    return converted.item() if weak else converted


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3), inline=True)
def _divide_promoted(
    kernel: Elementwise, op: str, dtype: np.dtype, weak: bool, x1: Array, x2: Array
) -> list[Array]:
    x1, x2 = jnp.asarray(x1), jnp.asarray(x2)  # They arrive unconverted under disable_jit.
    require_broadcastable(op, x1=x1, x2=x2)
    if weak:
        # Promoting against a Python scalar is the public way to convert and stay weakly typed.
        zero = 0.0 if dtype in FLOATS else 0
        x1, x2 = (x if x.dtype == dtype else jnp.where(True, x, zero) for x in (x1, x2))
        return kernel.apply(x1, x2)
    if dtype == np.int32 and np.uint32 in (x1.dtype, x2.dtype):
        return _divide_magnitudes(kernel, x1, x2)
    return kernel.apply(x1.astype(dtype), x2.astype(dtype))


def _divide_magnitudes(kernel: Elementwise, x1: Array, x2: Array) -> list[Array]:
    """For a uint32 beside a signed integer, where no dtype holds both. The results are int32."""

    def negated(x: Array, where: Array) -> Array:
        return jnp.where(where, -x, x)

    with jax.numpy_rank_promotion("allow"):
        negative1, negative2 = x1 < 0, x2 < 0
        divisor = negated(x2.astype(np.uint32), negative2)
        quotient, rest = _DIVMOD.apply(negated(x1.astype(np.uint32), negative1), divisor)
        if kernel is _FMOD:
            return [negated(rest, negative1).astype(np.int32)]
        opposite = negative1 != negative2
        rounds_away = opposite & (rest != 0)
        quotient = negated(jnp.where(rounds_away, quotient + 1, quotient), opposite)
        rest = negated(jnp.where(rounds_away, divisor - rest, rest), negative2)
    results = {_REMAINDER: [rest], _FLOOR_DIVIDE: [quotient], _DIVMOD: [quotient, rest]}
    return [x.astype(np.int32) for x in results[kernel]]


_FLOAT64_RANGE = (-sys.float_info.max, sys.float_info.max)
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
