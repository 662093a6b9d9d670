"""The family's primitives and their derivatives."""

from jaxfix._jax import Elementwise
from jaxfix._plain import remainders

REMAINDER = Elementwise("remainder", "x", "y", plain=remainders.remainder)
FMOD = Elementwise("fmod", "x", "y", plain=remainders.fmod)
FLOOR_DIVIDE = Elementwise("floor_divide", "x", "y", plain=remainders.floor_divide)
TRUNC_DIVIDE = Elementwise("trunc_divide", "x", "y", plain=remainders.trunc_divide)
DIVMOD = Elementwise("divmod", "x", "y", count=2, plain=remainders.divmod)


def _differentiate(rest: Elementwise, quotient: Elementwise) -> None:
    # rest = x - q y, where q is piecewise constant.
    rest.define_derivatives(x=lambda dx, x, y: dx, y=lambda dy, x, y: -quotient(x=x, y=y)[0] * dy)
    quotient.define_derivatives()


_differentiate(REMAINDER, FLOOR_DIVIDE)
_differentiate(DIVMOD, FLOOR_DIVIDE)
_differentiate(FMOD, TRUNC_DIVIDE)
