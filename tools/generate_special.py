"""Writes the generated headers in core/special/: every constant of digamma and polygamma.

Run `python tools/generate_special.py` after changing a formula here.
"""

import functools
import math
import struct
import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import count, takewhile
from pathlib import Path

from mpmath import mp, mpf
from remez import Fit, half_line, interval, minimax

DIRECTORY = Path(__file__).resolve().parent.parent / "core" / "special"
WORKING_BITS = 320

MAX_ORDER = 100
LOG_TABLE_BITS = 7
# Multiples of 2^-42 stay exact when multiplied by an exponent and added.
LOG_QUANTUM_BITS = 42
ROOT_RADIUS = 2.0**-5
ASYMPTOTIC_FROM = 16
# Where the series are cut off for double-double and for triple-double arithmetic.
SERIES_BITS = (90, 130)
# Terms within this many bits of the cut-off are summed in plain double.
PLAIN_BITS = 50
EULER_MACLAURIN_TERMS = 11


def split(value: mpf, parts: int) -> list[float]:
    """Doubles of falling size whose sum is `value`."""
    doubles = []
    for _ in range(parts):
        doubles.append(float(value))
        value -= doubles[-1]
    return doubles


def to_float32(value: mpf | float) -> float:
    return float(struct.unpack("f", struct.pack("f", float(value)))[0])


def split_at_quantum(value: mpf) -> list[float]:
    high = mp.ldexp(mp.nint(mp.ldexp(value, LOG_QUANTUM_BITS)), -LOG_QUANTUM_BITS)
    return [float(high), float(value - high)]


def literal(value: mpf | float) -> str:
    mantissa, exponent = float(value).hex().split("p")
    return f"{mantissa.rstrip('0').rstrip('.')}p{exponent}"


def float_literal(value: mpf | float) -> str:
    return f"{literal(to_float32(value))}f"


def wrapped(values: Iterable[mpf | float], spell: Callable[[mpf], str] = literal) -> str:
    text = ", ".join(map(spell, values))
    return textwrap.fill(text, 96, initial_indent=" " * 6, subsequent_indent=" " * 6)


def comment(text: str) -> str:
    return "\n" + textwrap.fill(text, 100, initial_indent="// ", subsequent_indent="// ") + "\n"


def fit_comment(text: str, fit: Fit) -> str:
    return comment(f"{text} Error of the fit: 2^{float(mp.log(fit.error, 2)):.1f}.")


def constant(name: str, value: mpf | float) -> str:
    return f"inline constexpr double {name} = {literal(value)};\n"


def pair(name: str, parts: Sequence[float]) -> str:
    return constant(f"{name}High", parts[0]) + constant(f"{name}Low", parts[1])


def polynomial(name: str, coefficients: Sequence[mpf]) -> str:
    return f"JAXFIX_COEFFICIENTS double {name}[] = {{\n{wrapped(coefficients)}}};\n"


def rational(name: str, fit: Fit) -> str:
    return polynomial(f"{name}Numerator", fit.numerator) + polynomial(
        f"{name}Denominator", fit.denominator
    )


def float_constant(name: str, value: mpf | float) -> str:
    return f"inline constexpr float {name} = {float_literal(value)};\n"


def float_pair(name: str, value: mpf) -> str:
    low = value - to_float32(value)
    return float_constant(f"{name}High", value) + float_constant(f"{name}Low", low)


def float_polynomial(name: str, coefficients: Sequence[mpf], pairs: int = 0) -> str:
    """The first `pairs` coefficients have low parts too."""
    text = f"JAXFIX_COEFFICIENTS float {name}[] = {{\n{wrapped(coefficients, float_literal)}}};\n"
    lows = [value - to_float32(value) for value in coefficients[:pairs]]
    return text + (float_polynomial(f"{name}Lows", lows) if lows else "")


def table(name: str, values: Iterable[mpf | float]) -> str:
    return (
        f"JAXFIX_INLINE const double* {name}() {{\n"
        f"  static constexpr double kValues[] = {{\n{wrapped(values)}}};\n  return kValues;\n}}\n"
    )


def series(name: str, coefficient: Callable[[int], mpf], largest_argument: mpf) -> str:
    """A power series, with the number of terms that each precision needs."""

    def terms(bits: int) -> int:
        sizes = (abs(coefficient(j)) * largest_argument**j for j in count())
        return len(list(takewhile(lambda size: size > mp.ldexp(1, -bits), sizes)))

    lengths = ", ".join(f"{{{terms(bits)}, {terms(bits - PLAIN_BITS)}}}" for bits in SERIES_BITS)
    values = [part for j in range(terms(max(SERIES_BITS))) for part in split(coefficient(j), 3)]
    return (
        f"JAXFIX_INLINE Series {name}() {{\n"
        f"  static constexpr double kValues[] = {{\n{wrapped(values)}}};\n"
        f"  return {{kValues, {lengths}}};\n}}\n"
    )


def header(summary: str, includes: Sequence[str], sections: Iterable[str]) -> str:
    return (
        f"// {summary}\n// Written by tools/generate_special.py; do not edit.\n#pragma once\n\n"
        + "".join(f'#include "{path}"\n' for path in includes)
        + "\n// clang-format off\nnamespace jaxfix::special {\n"
        + "".join(sections)
        + "\n}  // namespace jaxfix::special\n// clang-format on\n"
    )


def pi_d_cot(z: mpf) -> mpf:
    """pi d cot(pi d) at z = d^2."""
    angle = mp.pi * mp.sqrt(z)
    return angle * mp.cot(angle)


def largest_atanh_square() -> mpf:
    """The largest ((m - 1) / (m + 1))^2 for m between sqrt(1/2) and sqrt(2)."""
    return ((mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)) ** 2


def trigamma32_fit() -> Fit:
    return minimax(lambda a: mp.psi(1, 1 + a), half_line(mpf(0), 3), (4, 5), lambda a, v: 1 / v)


def log32_fit() -> Fit:
    return minimax(
        lambda z: 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z),
        interval(mpf(0), largest_atanh_square()),
        (4, 0),
        lambda z, value: mp.sqrt(z),
    )


def float32_fits() -> Iterable[str]:
    shift = 1.75
    arguments = half_line(mpf(0), 3)

    fit = minimax(lambda a: mp.psi(0, 1 + a) - mp.log(a + shift), arguments, (4, 5))
    yield fit_comment("psi(1 + a) - ln(a + kLogShift) for a >= 0.", fit)
    yield constant("kLogShift", shift) + rational("kDigamma32", fit)

    fit = trigamma32_fit()
    yield fit_comment("psi1(1 + a) for a >= 0, relative.", fit) + rational("kTrigamma32", fit)

    fit = log32_fit()
    yield fit_comment("ln((1 + s) / (1 - s)) = s kLog32(s^2) for |s| <= 0.1716.", fit)
    yield polynomial("kLog32", fit.numerator)

    # The weight keeps the error of the cotangent itself small as far out as the last root.
    fit = minimax(
        pi_d_cot, interval(mpf(0), mpf(0.25)), (3, 3), lambda z, value: 1 / (mp.sqrt(z) + 0.25)
    )
    yield fit_comment("pi d cot(pi d) from d^2 <= 1/4, weighted by 1 / (|d| + 1/4).", fit)
    yield rational("kCot32", fit)


def float64_fits() -> Iterable[str]:
    offset = 7 / 40
    excess = functools.cache(lambda y: mp.psi(0, y + 0.5) - mp.log(y))
    fit = minimax(
        lambda y: y * y + offset - 1 / (24 * excess(y)),
        half_line(mpf(0.5), 1),
        (8, 10),
        lambda y, value: 24 * excess(y) ** 2 / (1 + 2**11 * excess(y) ** 2),
    )
    yield fit_comment(
        "psi(y + 1/2) - ln(y) = R = 1/24 / (y^2 + kExcessOffset - kDigamma64(y)) for y >= 1/2; "
        "the error is that of R, over 1 + 2^11 R^2.",
        fit,
    )
    yield constant("kExcessOffset", offset) + pair("kOneOver24", split(mpf(1) / 24, 2))
    yield rational("kDigamma64", fit)

    trigamma = functools.cache(lambda a: mp.psi(1, 1 + a))
    fit = minimax(
        lambda a: 1 / trigamma(a) - a - 0.5,
        half_line(mpf(0), 3),
        (7, 8),
        lambda a, value: trigamma(a),
    )
    yield fit_comment("psi1(1 + a) = 1 / (a + 1/2 + kTrigamma64(a)) for a >= 0, relative.", fit)
    yield rational("kTrigamma64", fit)

    fit = minimax(
        lambda z: (pi_d_cot(z) * (1 - z) / (0.25 - z) - 4) / z,
        interval(mpf(0), mpf(0.25)),
        (10, 0),
        lambda z, value: z / 4,
    )
    yield fit_comment(
        "pi d cot(pi d) = (1/4 - z) / (1 - z) (4 + z (kCotSlope + z kCot64(z))) for "
        "z = d^2 <= 1/4, relative.",
        fit,
    )
    yield pair("kCotSlope", split(fit.numerator[0], 2)) + polynomial("kCot64", fit.numerator[1:])

    radius = mp.ldexp(0.8, -LOG_TABLE_BITS)
    fit = minimax(
        lambda r: (mp.log1p(r) - r) / r**2,
        interval(-radius, radius),
        (5, 0),
        lambda r, v: radius**2,
    )
    yield fit_comment(f"ln(1 + r) = r + r^2 kLog64(r) for |r| <= {float(radius)}.", fit)
    yield polynomial("kLog64", fit.numerator)

    root = mp.findroot(functools.partial(mp.psi, 0), 1.46)
    fit = minimax(
        lambda t: mp.psi(0, root + t) / t,
        interval(mpf(-ROOT_RADIUS), mpf(ROOT_RADIUS)),
        (9, 0),
    )
    yield fit_comment("psi(kRoot + t) = t (kRootSlope + t kNearRoot(t)), |t| <= kRootRadius.", fit)
    yield constant("kRootRadius", ROOT_RADIUS)
    yield pair("kRoot", split(root, 2)) + constant("kRootLowest", split(root, 3)[2])
    yield pair("kRootSlope", split(fit.numerator[0], 2))
    yield polynomial("kNearRoot", fit.numerator[1:])


def less_multiple(dividend: Sequence[mpf], divisor: Sequence[mpf], shift: mpf) -> list[mpf]:
    """dividend(a) - (a + shift) divisor(a), for monic polynomials one degree apart."""
    lower = [0, *divisor]
    return [dividend[i] - lower[i] - shift * divisor[i] for i in range(len(divisor))]


def float_pair_fits() -> Iterable[str]:
    yield "\n" + float_pair("kPairLn2", +mp.ln2) + float_pair("kPairPiSquared", mp.pi**2)

    yield comment("kLog32.") + float_polynomial("kPairLog", log32_fit().numerator, pairs=2)

    fit = minimax(
        lambda z: pi_d_cot(z) * (1 - z) / (0.25 - z),
        interval(mpf(0), mpf(0.25)),
        (6, 0),
        lambda z, value: 1 / value,
    )
    yield fit_comment("pi d cot(pi d) = (1/4 - z) / (1 - z) kPairCot(z), z = d^2, relative.", fit)
    yield float_polynomial("kPairCot", fit.numerator, pairs=3)

    offset = to_float32(7 / 40)
    excess = functools.cache(lambda y: mp.psi(0, y + 0.5) - mp.log(y))
    fit = minimax(
        lambda y: y * y + offset - 1 / (24 * excess(y)),
        half_line(mpf(0.5), 1),
        (3, 5),
        lambda y, value: 24 * excess(y) ** 2 / (1 + 2**20 * value * excess(y) ** 2),
    )
    yield fit_comment(
        "psi(y + 1/2) - ln(y) = R = 1/24 / (y^2 + kPairOffset - t) for y >= 1/2, with "
        "t = kPairDigamma(y); the error is that of R, over 1 + 2^20 t R^2.",
        fit,
    )
    yield float_constant("kPairOffset", offset) + float_pair("kPairOneOver24", mpf(1) / 24)
    yield float_polynomial("kPairDigammaNumerator", fit.numerator)
    yield float_polynomial("kPairDigammaDenominator", fit.denominator)

    # Two steps of Euclid's algorithm.
    fit = trigamma32_fit()
    outer = fit.numerator[-1]
    first = [value / outer for value in fit.numerator]
    shift = fit.denominator[-2] - first[-2]
    *rest, inner, _ = less_multiple(fit.denominator, first, shift)
    second = [value / inner for value in [*rest, inner]]
    yield comment(
        "The same function as kTrigamma32(a), and not another fit. With y = a + 1/2, it is "
        "kPairOuter / (y + kPairShift + kPairInner / (y + kPairTrigamma(a)))."
    )
    yield float_pair("kPairOuter", outer) + float_constant("kPairShift", shift - 0.5)
    yield float_pair("kPairInner", inner)
    yield float_polynomial("kPairTrigammaNumerator", less_multiple(first, second, mpf(0.5)))
    yield float_polynomial("kPairTrigammaDenominator", second)


def constants() -> Iterable[str]:
    yield "\n" + constant("kLn2", mp.ln2) + constant("kSqrtHalf", mp.sqrt(0.5))
    yield pair("kPiSquared", split(mp.pi**2, 2)) + pair("kInversePi", split(1 / mp.pi, 2))


def log_table() -> Iterable[str]:
    size = 2**LOG_TABLE_BITS
    inverses = [round(2 * size / (1 + (i + 0.5) / size)) / (2 * size) for i in range(size)]
    logs = [split_at_quantum(-mp.log(inverse)) for inverse in inverses]
    yield f"\ninline constexpr int kLogTableBits = {LOG_TABLE_BITS};\n"
    yield comment(f"High parts are multiples of 2^-{LOG_QUANTUM_BITS}, so their sums are exact.")
    yield pair("kLn2", split_at_quantum(+mp.ln2))
    yield comment("1 / m for each slice of [1, 2), so short that m * inverse - 1 is exact.")
    yield table("log_inverses", inverses)
    yield comment("-ln(inverse).")
    yield table("log_highs", (high for high, _ in logs))
    yield table("log_lows", (low for _, low in logs))


def precise_series() -> Iterable[str]:
    def asymptotic(j: int) -> mpf:
        return (1 - mp.ldexp(1, -1 - 2 * j)) * mp.bernoulli(2 * j + 2) / (2 * j + 2)

    yield comment("psi(y + 1/2) - ln(y) = w series(w), w = 1 / y^2, y >= kAsymptoticFrom.")
    yield constant("kAsymptoticFrom", ASYMPTOTIC_FROM)
    yield series("digamma_series", asymptotic, mpf(ASYMPTOTIC_FROM) ** -2)
    yield comment("ln((1 + s) / (1 - s)) = s series(s^2) for |s| <= 0.1716.")
    yield series("log_series", lambda j: mpf(2) / (2 * j + 1), largest_atanh_square())
    yield table("ln2_parts", split(+mp.ln2, 3))
    yield comment("cos(pi d) and sin(pi d) / (pi d) from d^2 <= 1/4.")
    yield series("cos_series", lambda j: (-(mp.pi**2)) ** j / mp.factorial(2 * j), mpf(0.25))
    yield series("sinc_series", lambda j: (-(mp.pi**2)) ** j / mp.factorial(2 * j + 1), mpf(0.25))


def order_constants() -> Iterable[str]:
    orders = range(MAX_ORDER + 1)
    ratios = (
        mp.bernoulli(2 * j) / mp.factorial(2 * j) for j in range(1, EULER_MACLAURIN_TERMS + 1)
    )
    yield f"\ninline constexpr int kMaxOrder = {MAX_ORDER};\n"
    yield comment("B(2j) / (2j)! from j = 1.")
    yield f"inline constexpr double kBernoulliRatios[] = {{\n{wrapped(ratios)}}};\n"
    yield comment("n!") + table("factorials", (float(math.factorial(n)) for n in orders))
    yield comment("pi^(n + 1)") + table("pi_powers", (mp.pi ** (n + 1) for n in orders))


def headers() -> dict[str, str]:
    """The text of each generated header, by file name."""
    with mp.workprec(WORKING_BITS):
        return {
            "generated_fits.h": header(
                "Minimax fits. Those named 32 serve float32 results, those named 64 float64.",
                ["core/special/polynomial.h"],
                [*constants(), *float32_fits(), *float64_fits()],
            ),
            "generated_pair_fits.h": header(
                "Constants for arithmetic in pairs of floats.",
                ["core/special/polynomial.h"],
                float_pair_fits(),
            ),
            "generated_log_table.h": header(
                "The table of the double-double logarithm.", ["core/base/platform.h"], log_table()
            ),
            "generated_series.h": header(
                "Series for digamma's last resort, three doubles to a coefficient.",
                ["core/special/polynomial.h"],
                precise_series(),
            ),
            "generated_orders.h": header(
                "Constants for each order of polygamma.",
                ["core/base/platform.h"],
                order_constants(),
            ),
        }


if __name__ == "__main__":
    for name, text in headers().items():
        (DIRECTORY / name).write_text(text)
