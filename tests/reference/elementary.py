"""The exponentials and logarithms that decide draws, operation by operation."""

import math

import numpy as np

LOG2E, LN2, SQRT2 = 1.4426950408889634, 0.6931471805599453, 1.4142135623730951
EXP2_HEX = ["1.5ec866p-10", "1.3cbf6p-7", "1.c6afeep-5", "1.ebfa4cp-3", "1.62e43p-1"]
EXP2 = [float.fromhex(c) for c in EXP2_HEX]


def fma32(a, b, c):
    """The product is exact in float64. Rounding the sum to odd makes the second rounding right."""
    product = np.asarray(np.float64(a) * np.float64(b))
    total = np.asarray(product + c)
    # Only a sum that ends in zeros can be a tie in float32.
    near = total.view(np.uint64) & (2**28 - 1) == 0
    product, c, own = product[near], np.broadcast_to(c, total.shape)[near], total[near]
    part = own - product
    error = (product - (own - part)) + (c - part)
    total[near] = np.where(error != 0, np.nextafter(own, np.copysign(np.inf, error)), own)
    return total.astype(np.float32)


def exp2_near_zero(r):
    p = np.full_like(r, EXP2[0])
    for c in [*EXP2[1:], 1.0]:
        p = fma32(p, r, c)
    return p


def exponent_of(x):
    return np.frexp(x)[1] - 1


def twice_atanh(s):
    series = 2 / 19
    for odd in range(17, 0, -2):
        series = series * (s * s) + 2 / odd
    return series * s


def log_near_one(f):
    return twice_atanh(f / (2 + f))


def log_one_plus(f):
    high = f > 0.4142135623730951
    return high * LN2 + log_near_one(np.where(high, (f - 1) * 0.5, f))


def log_ratio(a, b):
    octaves = (a.view(np.int64) - b.view(np.int64) + 2**51) >> 52
    near = np.ldexp(b, octaves)
    return octaves * LN2 + twice_atanh((a - near) / (a + near))


def exp_of_minus(x):
    octaves = np.rint(x * LOG2E)
    series = 1 / math.factorial(13)
    for power in range(12, -1, -1):
        series = series * (octaves * LN2 - x) + 1 / math.factorial(power)
    return np.ldexp(series, -octaves.astype(int))


def natural_log(x):
    exponent = exponent_of(x * SQRT2)
    return exponent * LN2 + log_near_one(np.ldexp(x, -exponent) - 1)


def exponential(words):
    small = words < 2**62
    tail = (np.where(small, words, ~words).astype(np.float64) + 0.5) * 2.0**-64
    return -np.where(small, log_near_one(-tail), natural_log(tail))
