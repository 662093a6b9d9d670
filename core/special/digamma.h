// Digamma: correctly rounded up to float32, within 1 ULP in float64.
//
// `estimate` is branch-free, and gives NaN in the rare lanes that it cannot vouch for. `resolve`
// answers those one at a time.
#pragma once

#include "core/special/digamma_series.h"
#include "core/special/logarithm.h"
#include "core/special/reflection.h"

namespace jaxfix::special {

// Over twice the largest error that `digamma32` shows on any float32, relative to 1 + |psi|.
template <bool kAnyNegative>
inline constexpr double kDigamma32Error = kAnyNegative ? 0x1p-37 : 0x1p-38;

// psi(x) = ln(y) + rational(|x|) - pole(x) with y = |x| + kLogShift, over a single division.
template <bool kAnyNegative, class V>
JAXFIX_INLINE V digamma32(V x) {
  const V a = abs(x);
  const Fraction<V> pole = pole32<kAnyNegative>(x);
  const Fraction<V> smooth{horner(kDigamma32Numerator, a), horner(kDigamma32Denominator, a)};
  const V numerator = fma(smooth.numerator, pole.denominator, -pole.numerator * smooth.denominator);
  const V denominator = smooth.denominator * pole.denominator;

  const V y = a + kLogShift;
  const V power = nearest_power_of_two(y);
  const V shared = rough_inverse(denominator * (y + power));
  const V s = (y - power) * denominator * shared;
  const V rest = fma(numerator * (y + power), shared, exponent_of(power) * kLn2);
  return fma(s, horner(kLog32, s * s), rest);
}

template <class V>
struct Digamma64 {
  V value;
  V floor;  // A smaller |value| has cancelled too many bits to be within 1 ULP.
};

// psi(x) = ln(y) + excess(y) - pole(x) with y = |x| + 1/2, each term in double-double.
template <bool kAnyNegative, class V>
JAXFIX_INLINE Digamma64<V> digamma64(V x) {
  const DoubleDouble<V> y = ordered_sum(splat<V>(0.5), abs(x));

  // Past the cap the excess no longer matters, and the fit would overflow.
  const V capped = min(y.high, splat<V>(0x1p32));
  const V fit =
      horner(kDigamma64Numerator, capped) * inverse(horner(kDigamma64Denominator, capped));
  const V offset = kExcessOffset - fit;
  const V divisor = fma(capped, capped, offset);
  const V divisor_low = fma(capped + capped, y.low, fma(capped, capped, -divisor) + offset);
  const DoubleDouble<V> excess =
      splat_pair<V>(kOneOver24High, kOneOver24Low) / DoubleDouble<V>{divisor, divisor_low};

  return {rounded(logarithm(y) + excess + -pole64<kAnyNegative>(x)),
          fma(excess.high * 64.0, excess.high, splat<V>(0x1p-8))};
}

// Where `digamma64` is NaN: SciPy's special values, and the overflow of 1 / x.
JAXFIX_INLINE double digamma_limit(double x) {
  // Dividing by zero is slow on a GPU, and by a subnormal on Intel's cores too.
  if (x == 0) return copysign(kInfinity<double>, -x);
  if (abs(x) < 0x1p-1022) {
    return copysign(0x1p1000 / static_cast<int64_t>(to_bits(abs(x))) * 0x1p74, -x);
  }
  if (abs(x) < 1) return -1 / x;
  return x > 0 ? x : kNaN<double>;
}

JAXFIX_INLINE double digamma_near_root(double x) {
  const auto t = exact_sum(x - kRootHigh, -kRootLow) + -kRootLowest;
  return rounded(t * (DoubleDouble<double>{kRootSlopeHigh, kRootSlopeLow} +
                      t.high * horner(kNearRoot, t.high)));
}

// The 16-bit types. None of their values is near enough to a root or a tie to need more.
template <class T>
struct Digamma {
  JAXFIX_COLD static T resolve(T x) {
    const double value = digamma64<true>(double{widen(x)}).value;
    return round_once<T>(value == value ? value : digamma_limit(widen(x)));
  }
};

template <>
struct Digamma<double> {
  template <bool kAnyNegative, class V>
  JAXFIX_INLINE static V estimate(V x) {
    const Digamma64<V> psi = digamma64<kAnyNegative>(x);
    return abs(psi.value) >= psi.floor ? psi.value : splat<V>(kNaN<double>);
  }

  JAXFIX_INLINE static double at_zero(double x) { return copysign(kInfinity<double>, -x); }

  JAXFIX_COLD static double resolve(double x) {
    if (abs(x - kRootHigh) <= kRootRadius) return digamma_near_root(x);
    if (!(x < -0x1p-100) || is_pole(x)) return digamma_limit(x);
    const double value = rounded(digamma_by_series<DoubleDouble<double>>(x));
    if (abs(value) >= 0x1p-30) return value;
    const TripleDouble precise = digamma_by_series<TripleDouble>(x);
    return precise.high + precise.middle;
  }
};

template <>
struct Digamma<float> {
  template <bool kAnyNegative, class V>
  JAXFIX_INLINE static Like<float, V> estimate(V x) {
    const V value = digamma32<kAnyNegative>(x);
    const V bound = splat<V>(kDigamma32Error<kAnyNegative>);
    return round_if_certain(value, fma(abs(value), bound, bound));
  }

  JAXFIX_INLINE static float at_zero(float x) { return copysign(kInfinity<float>, -x); }

  JAXFIX_COLD static float resolve(float x) {
    if (!(x < kInfinity<float>) || is_pole(double{x})) return static_cast<float>(digamma_limit(x));
    const double value = digamma64<true>(double{x}).value;
    const float nearest = round_if_certain(value, fma(abs(value), 0x1p-51, 0x1p-57));
    if (nearest == nearest) return nearest;
    const TripleDouble precise = digamma_by_series<TripleDouble>(x);
    const auto sum = exact_sum(precise.high, precise.middle);
    return round_once<float>(sum.high, sum.low);
  }

 private:
  template <class V>
  JAXFIX_INLINE static Like<float, V> round_if_certain(V value, V error) {
    const auto below = convert<float>(value - error), above = convert<float>(value + error);
    return below == above ? below : splat<Like<float, V>>(kNaN<float>);
  }
};

}  // namespace jaxfix::special
