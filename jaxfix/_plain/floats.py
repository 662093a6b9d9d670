"""Floats taken apart by their bits, which no platform flushes or rounds."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# Under jax_enable_x64, `jnp.where` would take a Python float as a float64.
INFINITY, NAN = np.float32(np.inf), np.float32(np.nan)


def widened(x: Array) -> Array:
    return x if x.dtype == np.float64 else x.astype(np.float32)


def bits_of(x: Array) -> Array:
    return lax.bitcast_convert_type(x, np.dtype(f"int{8 * x.dtype.itemsize}"))


def magnitude_bits(x: Array) -> Array:
    bits = bits_of(x)
    return bits & jnp.iinfo(bits.dtype).max


def sign_bit(bits: Array) -> Array:
    """Of unsigned integers."""
    return jnp.asarray(1 << 8 * bits.dtype.itemsize - 1, bits.dtype)


def ordered(x: Array) -> Array:
    """Unsigned integers in the order of the floats."""
    bits = x.view(f"u{x.dtype.itemsize}")
    return jnp.where(bits >= sign_bit(bits), ~bits, bits | sign_bit(bits))


def from_ordered(ranks: Array, dtype: np.dtype) -> Array:
    return jnp.where(ranks >= sign_bit(ranks), ranks ^ sign_bit(ranks), ~ranks).view(dtype)


def sign_and_size(x: Array) -> tuple[Array, Array]:
    """The sign bit, and `abs(x)` widened. Here XLA cannot skip x's rounding to 16 bits."""
    return bits_of(x) < 0, widened(lax.bitcast_convert_type(magnitude_bits(x), x.dtype))


def with_sign(x: Array, negative: Array) -> Array:
    bits = magnitude_bits(x)
    signed = jnp.where(negative, bits | jnp.iinfo(bits.dtype).min, bits)
    return lax.bitcast_convert_type(signed, x.dtype)


def is_zero(x: Array) -> Array:
    """Unlike `x == 0`, false for a subnormal."""
    # LLVM turns any integer test of the bits for zero back into that comparison.
    return 2 * magnitude_bits(x).astype(np.float32) < 1


def split(x: Array) -> tuple[Array, Array]:
    """A fraction in [1, 2) and the power of two that make up `abs(x)`, if finite and not zero."""
    info, bits = jnp.finfo(x.dtype), magnitude_bits(x)
    shift = jnp.maximum(lax.clz(bits) - info.nexp, 0)
    bits, bias = bits << shift, info.maxexp - 1
    fraction = (bits & (2**info.nmant - 1)) | (bias << info.nmant)
    exponent = (bits >> info.nmant) - shift - bias
    return lax.bitcast_convert_type(fraction, x.dtype), exponent.astype(np.int32)


def scaled(x: Array, exponent: Array) -> Array:
    """`x * 2**exponent` for a finite x, or zero if that is subnormal."""
    info, bits = jnp.finfo(x.dtype), magnitude_bits(x)
    exponent = exponent.astype(bits.dtype)
    field = (bits >> info.nmant) + exponent
    size = lax.bitcast_convert_type(bits + (exponent << info.nmant), x.dtype)
    size = jnp.where(field >= 2 * info.maxexp - 1, INFINITY, size)
    return jnp.copysign(jnp.where((field <= 0) | (bits >> info.nmant == 0), 0, size), x)
