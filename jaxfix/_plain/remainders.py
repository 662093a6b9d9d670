"""NumPy's remainders and quotients, built on `lax.rem` where that is defined.

`fuse=True` runs these too, so they must stay exact when XLA merges them with their neighbours.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxfix._plain import floats


def remainder(x: Array, y: Array) -> list[Array]:
    return divmod(x, y)[1:]


def floor_divide(x: Array, y: Array) -> list[Array]:
    return divmod(x, y)[:1]


def fmod(x: Array, y: Array) -> list[Array]:
    return divmod(x, y, floored=False)[1:]


def trunc_divide(x: Array, y: Array) -> list[Array]:
    return divmod(x, y, floored=False)[:1]


def divmod(x: Array, y: Array, floored: bool = True) -> list[Array]:
    if jnp.issubdtype(x.dtype, jnp.integer):
        return _of_integers(x, y, floored)
    return _of_floats(x, y, floored)


def _of_integers(x: Array, y: Array, floored: bool) -> list[Array]:
    negates = (y == -1) if jnp.issubdtype(x.dtype, jnp.signedinteger) else False
    divisor = jnp.where((y == 0) | negates, 1, y)
    quotient, rest = lax.div(x, divisor), lax.rem(x, divisor)
    quotient = jnp.where(y == 0, 0, jnp.where(negates, -x, quotient))
    steps_down = floored & (rest != 0) & ((rest < 0) != (y < 0))
    return [jnp.where(steps_down, quotient - 1, quotient), jnp.where(steps_down, rest + y, rest)]


def _of_floats(x: Array, y: Array, floored: bool) -> list[Array]:
    """A quotient that the dtype cannot hold follows NumPy's step by step, which rounds twice."""
    (x_negative, dividend), (y_negative, divisor) = floats.sign_and_size(x), floats.sign_and_size(y)
    rest = jnp.where(
        jnp.isinf(divisor) & jnp.isfinite(dividend), dividend, lax.rem(dividend, divisor)
    )

    def less_rest(size: Array) -> Array:
        # The maximum is `size`. It keeps a product that made `size` out of a fused multiply-add.
        return lax.max(size, rest) - rest

    opposite = x_negative != y_negative
    steps_down = floored & opposite & ~floats.is_zero(rest)
    quotient, _, _ = _rounded_quotient(
        jnp.where(divisor == 0, dividend, less_rest(dividend)), divisor
    )
    quotient = jnp.where(steps_down, -quotient - 1, jnp.where(opposite, -quotient, quotient))
    whole = jnp.floor(quotient)
    quotient = jnp.where(quotient - whole > 0.5, whole + 1, whole)
    if floored:
        quotient = _true_floor_or(abs(quotient), dividend, divisor, opposite)
    rest = jnp.where(steps_down, less_rest(divisor), rest)
    return [
        floats.with_sign(quotient.astype(x.dtype), opposite),
        floats.with_sign(rest.astype(x.dtype), y_negative if floored else x_negative),
    ]


def _true_floor_or(otherwise: Array, x: Array, y: Array, rounds_up: Array) -> Array:
    """The size of a large floor, from its operands' sizes, if the dtype holds it."""
    nearest, side, is_within_one = _rounded_quotient(x, y)
    whole = jnp.where(rounds_up, jnp.ceil(nearest), jnp.floor(nearest))
    is_past = (whole == nearest) & jnp.where(rounds_up, side > 0, side < 0)
    whole_numbers = 2.0 ** (jnp.finfo(x.dtype).nmant + 1)
    has_neighbour = jnp.where(
        rounds_up | (side >= 0), nearest < whole_numbers, nearest <= whole_numbers
    )
    is_held = (nearest >= whole_numbers / 8) & (has_neighbour | (is_within_one & ~is_past))
    floor = whole + is_past.astype(x.dtype) * side.astype(x.dtype)
    return jnp.where(is_held & jnp.isfinite(nearest), floor, otherwise)


def _rounded_quotient(x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Of two magnitudes, to nearest. XLA's is a few ULPs off on a GPU, or if it takes 1 / y.

    Also gives the sign of the true quotient less that, and whether they are less than 1 apart.
    """
    (top, top_exponent), (bottom, bottom_exponent) = floats.split(x), floats.split(y)
    precision, integer = jnp.finfo(x.dtype).nmant, floats.bits_of(x).dtype
    is_small = top < bottom
    top = jnp.where(is_small, 2 * top, top)
    a, b, estimate = ((v * 2.0**precision).astype(integer) for v in (top, bottom, top / bottom))
    # Both products wrap, but their difference is small.
    error = (a << precision) - estimate * b
    correction = (2 * error + b) // (2 * b)
    exponent, error = top_exponent - bottom_exponent - is_small - precision, error - correction * b
    size = floats.scaled((estimate + correction).astype(x.dtype), exponent)
    is_within_one = abs(error) <= (b - 1) >> exponent.clip(0, precision + 1).astype(integer)
    is_ordinary = jnp.isfinite(x) & jnp.isfinite(y) & (x != 0) & (y != 0)
    # The rest need only whether y is 0, and then no reciprocal overflows or is flushed.
    special = x / jnp.where(jnp.isfinite(y), jnp.sign(y), y)
    return jnp.where(is_ordinary, size, special), jnp.sign(error), is_within_one
