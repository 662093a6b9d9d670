// Trigamma, in the shape of digamma.h. Differentiating reflection.h gives
//
//   psi1(x) = pole(x)^2 + psi1(1 + x)            for x > 0
//   psi1(x) = pole(x)^2 + pi^2 - psi1(1 - x)     for x < 0
//
// Nothing cancels, so `resolve` only has limits to supply.
#pragma once

#include "core/special/reflection.h"

namespace jaxfix::special {

// Where the formulas give NaN: poles, and both ends of the range of doubles.
JAXFIX_INLINE double trigamma_limit(double x) {
  if (abs(x) <= 0x1p-512 || is_pole(x)) return kInfinity<double>;
  return x > 1 ? 1 / x : 1 / x / x;
}

template <class T>
struct Trigamma;

template <>
struct Trigamma<float> {
  template <bool kAnyNegative, class V>
  JAXFIX_INLINE static Like<float, V> estimate(V x) {
    const Fraction<V> pole = pole32<kAnyNegative>(x);
    Fraction<V> smooth{horner(kTrigamma32Numerator, abs(x)),
                       horner(kTrigamma32Denominator, abs(x))};
    if constexpr (kAnyNegative) {
      const V reflected = fma(splat<V>(kPiSquaredHigh), smooth.denominator, -smooth.numerator);
      smooth.numerator = x < 0.0 ? reflected : smooth.numerator;
    }
    const V square = pole.denominator * pole.denominator;
    const V numerator =
        fma(smooth.numerator, square, pole.numerator * pole.numerator * smooth.denominator);
    return convert<float>(numerator * inverse(square * smooth.denominator));
  }

  JAXFIX_INLINE static float at_zero(float) { return kInfinity<float>; }

  JAXFIX_INLINE static float resolve(float x) { return static_cast<float>(trigamma_limit(x)); }
};

template <>
struct Trigamma<double> {
  template <bool kAnyNegative, class V>
  JAXFIX_INLINE static V estimate(V x) {
    // Past the cap the fit no longer matters, and would overflow.
    const V capped = min(abs(x), splat<V>(0x1p32));
    const V offset = fma(horner(kTrigamma64Numerator, capped),
                         inverse(horner(kTrigamma64Denominator, capped)), splat<V>(0.5));
    DoubleDouble<V> smooth = reciprocal(exact_sum(abs(x), offset));
    if constexpr (kAnyNegative) {
      smooth = select(x < 0.0, splat_pair<V>(kPiSquaredHigh, kPiSquaredLow) + -smooth, smooth);
    }
    const DoubleDouble<V> pole = pole64<kAnyNegative>(x);
    // Results near the subnormals are out of the range of `inverse`.
    return x < 0x1p1000 ? rounded(pole * pole + smooth) : splat<V>(kNaN<double>);
  }

  JAXFIX_INLINE static double at_zero(double) { return kInfinity<double>; }

  JAXFIX_INLINE static double resolve(double x) { return trigamma_limit(x); }
};

// The 16-bit types.
template <class T>
struct Trigamma {
  JAXFIX_COLD static T resolve(T x) {
    const double value = Trigamma<double>::estimate<true>(double{widen(x)});
    return round_once<T>(value == value ? value : trigamma_limit(widen(x)));
  }
};

}  // namespace jaxfix::special
