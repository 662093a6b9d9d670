"""The family's primitives and their derivatives."""

from jaxfix._jax import Fusible
from jaxfix._plain import remainders

REMAINDER = Fusible("remainder", remainders.remainder)
FMOD = Fusible("fmod", remainders.fmod)
FLOOR_DIVIDE = Fusible("floor_divide", remainders.floor_divide)
TRUNC_DIVIDE = Fusible("trunc_divide", remainders.trunc_divide)
DIVMOD = Fusible("divmod", remainders.divmod)


def _differentiate(rest: Fusible, quotient: Fusible) -> None:
    # rest = x - q y, where q is piecewise constant.
    rest.define_derivatives(x=lambda dx, **_: dx, y=lambda dy, **call: -quotient(**call)[0] * dy)
    quotient.define_derivatives()


_differentiate(REMAINDER, FLOOR_DIVIDE)
_differentiate(DIVMOD, FLOOR_DIVIDE)
_differentiate(FMOD, TRUNC_DIVIDE)
