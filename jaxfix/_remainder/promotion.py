"""Brings two operands to one dtype without changing their values, and divides them."""

import functools
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxfix._common.arguments import as_operand, require_broadcastable, static_flag
from jaxfix._common.dtypes import FLOATS
from jaxfix._common.errors import explained
from jaxfix._common.narrowing import narrowed, refuse_wrapping
from jaxfix._common.report import Report
from jaxfix._jax import Fusible, guarded, is_traced
from jaxfix._remainder.kernels import DIVMOD, FLOOR_DIVIDE, FMOD, REMAINDER

_RESULT_WRAPS, _OPERAND_WRAPS = 1, 2
_INT32_MAX = np.uint32(2**31 - 1)
_FLOAT64_RANGE = (-sys.float_info.max, sys.float_info.max)
_DTYPES = FLOATS | {np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)}


def divide(kernel: Fusible, op: str, x1: ArrayLike, x2: ArrayLike, fuse: bool) -> list[Array]:
    fuse = static_flag(op, "fuse", fuse)
    x1, x2 = as_operand(op, "x1", x1), as_operand(op, "x2", x2)
    dtype, weak = _result_type(op, x1, x2)
    # Wrapping keeps the low bits, which are all that a remainder by a power of two reads.
    if not (kernel is REMAINDER and type(x2) is int and abs(x2).bit_count() == 1):
        refuse_wrapping(op, "x1", x1)
    refuse_wrapping(op, "x2", x2)
    # XLA divides by a constant with a multiplication. To an eager call the divisor is no constant.
    fuse |= dtype.kind in "iu" and isinstance(x2, int) and is_traced(x1)
    x1 = _convert_python_scalar(op, "x1", x1, dtype, weak)
    x2 = _convert_python_scalar(op, "x2", x2, dtype, weak)
    results, faults = _divide_promoted(kernel, op, dtype, weak, fuse, x1, x2)
    if faults is None:
        return results
    causes = (
        (_RESULT_WRAPS, f"has a result that {dtype} cannot hold"),
        (_OPERAND_WRAPS, f"has a Python integer operand that {dtype} cannot hold"),
    )
    cure = (
        "Cast both operands with astype to a dtype that holds them: uint32 if none is negative, or "
        "int64 with jax_enable_x64."
    )
    return guarded(faults, results, Report(op, causes, cure, "element", kind=OverflowError))


def _result_type(op: str, x1: Any, x2: Any) -> tuple[np.dtype, bool]:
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
    return dtype, weak


def as_number(x: Any, given: dict[str, Any]) -> Any:
    """For `one_dispatch`, which leaves errors to the function."""
    refuse_wrapping("", "", x)
    return _convert_python_scalar("", "", x, *_result_type("", given["x1"], given["x2"]))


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


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3, 4), inline=True)
def _divide_promoted(
    kernel: Fusible, op: str, dtype: np.dtype, weak: bool, fuse: bool, x1: Array, x2: Array
) -> tuple[list[Array], Array | None]:
    """Also gives faults, unless the dtypes rule them out."""
    x1, x2 = jnp.asarray(x1), jnp.asarray(x2)  # They arrive unconverted under disable_jit.
    require_broadcastable(op, x1=x1, x2=x2)
    if weak:
        # Promoting against a Python scalar is the public way to convert and stay weakly typed.
        zero = 0.0 if dtype in FLOATS else 0
        x1, x2 = (x if x.dtype == dtype else jnp.where(True, x, zero) for x in (x1, x2))
        return kernel(x=x1, y=x2, fuse=fuse), None
    if dtype == np.int32 and np.uint32 in (x1.dtype, x2.dtype):
        return _divide_magnitudes(kernel, x1, x2, fuse)
    results = kernel(x=narrowed(x1, dtype), y=narrowed(x2, dtype), fuse=fuse)
    # A Python integer that is traced is weakly typed, and may be promoted to a narrower dtype.
    for x in (x1, x2):
        if dtype.kind in "iu" and x.dtype.kind in "iu" and not np.can_cast(x.dtype, dtype):
            own, narrow = np.iinfo(x.dtype), np.iinfo(dtype)
            wraps = (x < max(own.min, narrow.min)) | (x > min(own.max, narrow.max))
            return results, wraps.astype(np.uint8) * _OPERAND_WRAPS
    return results, None


def _divide_magnitudes(
    kernel: Fusible, x1: Array, x2: Array, fuse: bool
) -> tuple[list[Array], Array | None]:
    """For a uint32 beside a signed integer, where no dtype holds both. The results are int32."""

    def negated(x: Array, where: Array) -> Array:
        return jnp.where(where, -x, x)

    with jax.numpy_rank_promotion("allow"):
        negative1, negative2 = x1 < 0, x2 < 0
        divisor = negated(x2.astype(np.uint32), negative2)
        quotient, rest = DIVMOD(x=negated(x1.astype(np.uint32), negative1), y=divisor, fuse=fuse)
        if kernel is FMOD:
            return [negated(rest, negative1).astype(np.int32)], None
        opposite = negative1 != negative2
        rounds_away = opposite & (rest != 0)
        quotient = jnp.where(rounds_away, quotient + 1, quotient)
        rest = jnp.where(rounds_away, divisor - rest, rest)
        # An unsigned dividend can make the quotient too large, and an unsigned divisor the rest.
        if x1.dtype == np.uint32:
            can_wrap, wraps = (
                kernel is not REMAINDER,
                quotient > _INT32_MAX + opposite.astype(np.uint32),
            )
        else:
            can_wrap, wraps = kernel is not FLOOR_DIVIDE, rest > _INT32_MAX
        quotient, rest = negated(quotient, opposite), negated(rest, negative2)
    results = {REMAINDER: [rest], FLOOR_DIVIDE: [quotient], DIVMOD: [quotient, rest]}
    faults = wraps.astype(np.uint8) * _RESULT_WRAPS if can_wrap else None
    return [x.astype(np.int32) for x in results[kernel]], faults
