"""The family's public functions."""

from jax import Array
from jax.typing import ArrayLike

from jaxfix._jax import one_dispatch
from jaxfix._remainder.kernels import DIVMOD, FLOOR_DIVIDE, FMOD, REMAINDER
from jaxfix._remainder.promotion import as_number, divide


@one_dispatch(x1=as_number, x2=as_number)
def remainder(x1: ArrayLike, x2: ArrayLike, *, fuse: bool = False) -> Array:
    """The remainder of floor division, with the divisor's sign: `np.remainder`, bit for bit.

    Args:
      x1: The dividend: booleans, 8- to 64-bit integers or 16- to 64-bit floats.
      x2: The divisor. It broadcasts against `x1`.
      fuse: Use XLA's own operations where they are exact, so that the op fuses with its neighbours
        under `jit`: integers anywhere, and floats on a GPU. It never changes a value. A traced
        integer with a Python divisor is fused without being asked.

    Returns:
      An array of the broadcast shape and the promoted dtype. Integer `x % 0` is 0.

    A tiny negative dividend can round to the divisor itself, as in NumPy: `-1e-10 % 1` is 1 in
    float32. A Python integer that the result's dtype cannot hold raises `OverflowError`, as does a
    NumPy one that needs `jax_enable_x64`. A uint32 beside a signed array keeps its value. The
    result is then int32, and one that does not fit raises, from compiled code too.

    >>> print(jaxfix.remainder(jnp.uint32(3_000_000_000), jnp.array([7, -7])))
    [ 4 -3]
    """
    return divide(REMAINDER, "remainder", x1, x2, fuse)[0]


mod = remainder


@one_dispatch(x1=as_number, x2=as_number)
def fmod(x1: ArrayLike, x2: ArrayLike, *, fuse: bool = False) -> Array:
    """The remainder of truncating division, with the dividend's sign: `np.fmod`, bit for bit.

    Shapes, dtypes and `fuse` are those of `remainder`. This is C's `%`, and not Python's.

    >>> print(jaxfix.fmod(jnp.array([7, -7]), 3))
    [ 1 -1]
    """
    return divide(FMOD, "fmod", x1, x2, fuse)[0]


@one_dispatch(x1=as_number, x2=as_number)
def floor_divide(x1: ArrayLike, x2: ArrayLike, *, fuse: bool = False) -> Array:
    """The quotient that goes with `remainder`: the true floor of `x1 / x2`.

    Shapes, dtypes and `fuse` are those of `remainder`. Integer `x // 0` is 0. This is not
    `floor(x1 / x2)`, which rounds before it floors. A floor that the dtype cannot hold is that of
    `np.floor_divide`, which can miss others too: for `34e6 // 7` in float32 it gives 4857141.

    >>> print(jaxfix.floor_divide(1.0, 0.1))
    9.0
    """
    return divide(FLOOR_DIVIDE, "floor_divide", x1, x2, fuse)[0]


@one_dispatch(x1=as_number, x2=as_number)
def divmod(x1: ArrayLike, x2: ArrayLike, *, fuse: bool = False) -> tuple[Array, Array]:
    """`(floor_divide(x1, x2), remainder(x1, x2))`, in one pass.

    An integer divisor of 0 gives `(0, 0)`, as in NumPy, and raises nothing.

    >>> print(*jaxfix.divmod(jnp.array([7, -7, 3]), jnp.array([2, 2, 0])))
    [ 3 -4  0] [1 1 0]
    """
    quotient, rest = divide(DIVMOD, "divmod", x1, x2, fuse)
    return quotient, rest
