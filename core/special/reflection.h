// The pole term that joins both halves of the real line to one smooth function of |x|:
//
//   psi(x) = psi(1 + |x|) - pole(x),   pole(x) = 1 / x           for x > 0  (DLMF 5.5.2)
//                                      pole(x) = pi cot(pi d)    for x < 0  (DLMF 5.5.4)
//
// d = x - round(x) is exact, so a large |x| loses nothing. Throughout core/special, a false
// `kAnyNegative` promises that no lane is negative, and leaves the cotangent out.
#pragma once

#include "core/special/double_double.h"
#include "core/special/generated_fits.h"

namespace jaxfix::special {

template <class Number>
struct Fraction {
  Number numerator, denominator;
};

// True at zero, the negative integers and -inf.
template <class V>
JAXFIX_INLINE auto is_pole(V x) {
  return x <= 0.0 && x == rint(x);
}

// Within 2^-41 (2 + |pole|), left undivided so that the caller can share the division.
template <bool kAnyNegative, class V>
JAXFIX_INLINE Fraction<V> pole32(V x) {
  if constexpr (kAnyNegative) {
    const V d = x - rint(x);
    const V z = d * d;
    const V numerator = horner(kCot32Numerator, z);
    const V denominator = d * horner(kCot32Denominator, z);
    return {x < 0.0 ? numerator : splat<V>(1), x < 0.0 ? denominator : x};
  } else {
    return {splat<V>(1), x};
  }
}

// pi cot(pi x) within 2^-60 of itself, even at its zeros: those and the nearest poles are factors.
template <class V>
JAXFIX_INLINE Fraction<DoubleDouble<V>> pi_cot_pi(V x) {
  const V d = x - rint(x);
  const DoubleDouble<V> z = exact_product(d, d);
  const auto plus = [](double large, DoubleDouble<V> small) {
    const DoubleDouble<V> sum = ordered_sum(splat<V>(large), small.high);
    return DoubleDouble<V>{sum.high, sum.low + small.low};
  };

  const V curvature = horner(kCot64, z.high);
  const V slope = fma(z.high, curvature, splat<V>(kCotSlopeHigh));
  const V slope_low =
      fma(z.high, curvature, kCotSlopeHigh - slope) + fma(z.low, curvature, splat<V>(kCotSlopeLow));
  const DoubleDouble<V> smooth = plus(4, z * DoubleDouble<V>{slope, slope_low});
  return {plus(0.25, -z) * smooth, plus(1, -z) * d};
}

template <bool kAnyNegative, class V>
JAXFIX_INLINE DoubleDouble<V> pole64(V x) {
  if constexpr (kAnyNegative) {
    const auto cot = pi_cot_pi(x);
    return select(x < 0.0, cot.numerator, splat_pair<V>(1, 0)) /
           select(x < 0.0, cot.denominator, DoubleDouble<V>{x, V{}});
  } else {
    return precise_reciprocal(x);
  }
}

}  // namespace jaxfix::special
