"""What the special functions are measured against: mpmath, and errors in ULPs."""

import functools
import math

import jax.numpy as jnp
import numpy as np
from mpmath import mp, mpf

# Enough for the 60 bits that a float64 can cancel at a root.
PRECISION = 160


@functools.cache
def _cot_polynomial(order):
    """The integers of T, constant first, where the derivative of cot is (-1)^order T(cot)."""
    if order == 0:
        return (0, 1)
    slope = [k * c for k, c in enumerate(_cot_polynomial(order - 1))][1:]
    return tuple(a + b for a, b in zip([*slope, 0, 0], [0, 0, *slope], strict=True))


def _positive(order, a):
    if order == 0:
        return mp.psi(0, a)
    # mp.psi stops at an absolute error, so a tiny value needs that many more bits.
    with mp.extraprec(order * max(0, mp.mag(a))):
        return mp.psi(order, a)


def reflection_terms(order, x):
    """Two terms that sum to psi_order(x) for Re x < 0, where mpmath would take -x steps."""
    cot = mp.cospi(x) / mp.sinpi(x)
    polynomial = sum(c * cot**k for k, c in enumerate(_cot_polynomial(order)) if c)
    beyond = _positive(order, 1 - x)
    return (-1) ** order * beyond, -((-1) ** order) * mp.pi ** (order + 1) * polynomial


def exact(order, x, precision=PRECISION):
    """psi_order(x) for a finite x that is no pole, and the size whose ULP measures its error."""
    with mp.workprec(precision):
        x = mp.mpmathify(x)
        if x.real >= 0:
            value = _positive(order, x)
            return value, abs(value)
        terms = reflection_terms(order, x)
        value = terms[0] + terms[1]
        cancels = order >= 2 and order % 2 == 0
        return value, max(map(abs, (value, *terms))) if cancels else abs(value)


def is_regular(x):
    """Neither a pole, infinite nor NaN."""
    with np.errstate(invalid="ignore"):
        x = np.asarray(x).astype(np.float64)
        return np.isfinite(x) & ((x > 0) | (x != np.round(x)))


def limit(order, x):
    """SciPy's value where x is not regular."""
    if math.isnan(x):
        return x
    if order:
        return 0.0 if x > 0 else (-1) ** (order + 1) * math.inf
    return -math.copysign(math.inf, x) if x == 0 else x if x > 0 else math.nan


def ulp(size, dtype):
    info = jnp.finfo(dtype)
    exponent = mp.frexp(size)[1] - 1 if size else info.minexp
    return mp.ldexp(1, min(max(exponent, info.minexp), info.maxexp - 1) - info.nmant)


def correctly_rounded(value, dtype):
    """The float of `dtype` nearest to an mpf, as a Python float."""
    step = ulp(value, dtype)
    with mp.workprec(PRECISION):
        nearest = mp.nint(value / step) * step
    too_large = abs(nearest) > float(jnp.finfo(dtype).max)
    return math.copysign(math.inf if too_large else float(nearest), mp.sign(value))


def ulp_errors(results, references):
    """Errors against `exact`'s pairs. Overflow counts as the first power of two out of range."""
    dtype = results.dtype
    top = mp.ldexp(1, jnp.finfo(dtype).maxexp)

    def error(result, value, size):
        if math.isnan(result):
            return math.inf
        result, value = (max(-top, min(top, mpf(a))) for a in (result, value))
        return float(abs(result - value) / ulp(size, dtype))

    with mp.workprec(PRECISION):
        pairs = zip(np.asarray(results).astype(np.float64).tolist(), references, strict=True)
        return np.array([error(result, *reference) for result, reference in pairs])


def negative_root(k):
    """The root of digamma between -k - 1 and -k, by Newton's method on the reflection formula."""
    with mp.workprec(100):
        x = -k - 1 + mp.atan2(mp.pi, mp.log(k + 1)) / mp.pi
        for _ in range(4 if k > 10 else 12):
            x -= exact(0, x, 100)[0] / ((mp.pi / mp.sinpi(x)) ** 2 - 1 / (0.5 - x))
        return float(x)


def neighbours(centres, offsets, dtype):
    """The floats that lie these many steps from each centre."""
    centres = np.asarray(centres).astype(dtype)
    integers = np.dtype(f"int{8 * centres.itemsize}")
    return (centres.view(integers)[:, None] + np.asarray(offsets, integers)).view(dtype).ravel()


def sample(dtype, count, seed=0):
    """About 10 * count regular arguments, from every region that the kernels treat differently."""
    rng = np.random.default_rng(seed)
    info = jnp.finfo(dtype)
    lowest = info.minexp - info.nmant

    def powers(low, high):
        return np.exp2(rng.uniform(low, high, count))

    def signs():
        return rng.choice([-1, 1], count)

    poles = -np.floor(powers(0, info.nmant / 2))
    regions = [
        rng.uniform(0, 3, count),
        rng.uniform(0, 40, count),
        rng.uniform(-3, 0, count),
        rng.uniform(-40, 0, count),
        1.4616321449683623 + signs() * powers(-info.nmant, -2),
        powers(lowest, info.maxexp - 0.01),
        -powers(lowest, 0),
        -powers(0, info.nmant),
        poles + signs() * powers(-info.nmant, -1),
        poles + 0.5 + signs() * powers(-info.nmant, -2),
        np.outer([-1, 1], [2.0**lowest, 2.0**info.minexp, float(info.max), 0.5, 1]).ravel(),
    ]
    x = np.concatenate(regions).astype(dtype)
    return x[is_regular(x)]


def bits(x):
    """The bit patterns, with one pattern for all NaNs."""
    x = np.asarray(x)
    with np.errstate(invalid="ignore"):
        return np.where(x != x, -1, x.view(f"int{8 * x.itemsize}"))
