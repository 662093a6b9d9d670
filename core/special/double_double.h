// Numbers stored as the sum of two doubles, in lanes.
//
// Results are not renormalised: `high` is what plain double arithmetic would give and `low` is its
// error. So `high` overflows as a double does, and a divisor must not come from a cancellation.
#pragma once

#include "core/special/reciprocal.h"

namespace jaxfix::special {

template <class V>
struct DoubleDouble {
  V high, low;
};

template <class V>
JAXFIX_INLINE DoubleDouble<V> splat_pair(double high, double low) {
  return {splat<V>(high), splat<V>(low)};
}

template <class V>
JAXFIX_INLINE DoubleDouble<V> exact_sum(V a, V b) {
  const V sum = a + b;
  const V b_part = sum - a;
  return {sum, (a - (sum - b_part)) + (b - b_part)};
}

// Needs `a` to be a multiple of b's ULP, as it is when |a| >= |b|.
template <class V>
JAXFIX_INLINE DoubleDouble<V> ordered_sum(V a, V b) {
  const V sum = a + b;
  return {sum, b - (sum - a)};
}

template <class V>
JAXFIX_INLINE DoubleDouble<V> exact_product(V a, V b) {
  const V product = a * b;
  return {product, fma(a, b, -product)};
}

template <class V>
JAXFIX_INLINE DoubleDouble<V> operator-(DoubleDouble<V> a) {
  return {-a.high, -a.low};
}

template <class V>
JAXFIX_INLINE DoubleDouble<V> operator+(DoubleDouble<V> a, DoubleDouble<V> b) {
  const DoubleDouble<V> sum = exact_sum(a.high, b.high);
  return {sum.high, sum.low + (a.low + b.low)};
}

template <class V>
JAXFIX_INLINE DoubleDouble<V> operator+(DoubleDouble<V> a, V b) {
  const DoubleDouble<V> sum = exact_sum(a.high, b);
  return {sum.high, sum.low + a.low};
}

template <class V>
JAXFIX_INLINE DoubleDouble<V> operator*(DoubleDouble<V> a, V b) {
  const DoubleDouble<V> product = exact_product(a.high, b);
  return {product.high, fma(a.low, b, product.low)};
}

template <class V>
JAXFIX_INLINE DoubleDouble<V> operator*(DoubleDouble<V> a, DoubleDouble<V> b) {
  const DoubleDouble<V> product = a * b.high;
  return {product.high, fma(a.high, b.low, product.low)};
}

template <class V>
JAXFIX_INLINE DoubleDouble<V> operator/(DoubleDouble<V> a, DoubleDouble<V> b) {
  const V r = inverse(b.high);
  const V quotient = a.high * r;
  return {quotient, fma(-quotient, b.low, fma(-quotient, b.high, a.high) + a.low) * r};
}

// Both reciprocals have the value of {1, 0} / b, in fewer steps.
template <class V>
JAXFIX_INLINE DoubleDouble<V> precise_reciprocal(V b) {
  const V r = inverse(b);
  return {r, fma(-r, b, splat<V>(1)) * r};
}

template <class V>
JAXFIX_INLINE DoubleDouble<V> reciprocal(DoubleDouble<V> b) {
  const V r = inverse(b.high);
  return {r, fma(-r, b.low, fma(-r, b.high, splat<V>(1))) * r};
}

template <class Mask, class V>
JAXFIX_INLINE DoubleDouble<V> select(Mask mask, DoubleDouble<V> a, DoubleDouble<V> b) {
  return {mask ? a.high : b.high, mask ? a.low : b.low};
}

// NaN after an overflow, which spoils `low`.
template <class V>
JAXFIX_INLINE V rounded(DoubleDouble<V> a) {
  return a.high + a.low;
}

// Rounds once to T, for a `low` that is below half a ULP of `high`. On the way, an inexact value
// is rounded to odd, which keeps it on its own side of every tie of a narrower type.
template <class T>
JAXFIX_INLINE T round_once(double high, double low = 0) {
  if constexpr (std::is_same_v<T, double>) {
    return high;
  } else {
    const auto to_odd = [](auto nearest, double excess) {
      const auto bits = to_bits(nearest);
      if (!(abs(excess) > 0) || bits % 2 == 1) return nearest;
      const bool outwards = (excess < 0) == ((bits & kSignBit<decltype(nearest)>) != 0);
      return bit_cast<decltype(nearest)>(outwards ? bits + 1 : bits - 1);
    };
    const double odd = to_odd(high, low);
    const float nearest = static_cast<float>(odd);
    if constexpr (std::is_same_v<T, float>) {
      return nearest;
    } else {
      return narrow<T>(to_odd(nearest, odd - nearest));
    }
  }
}

}  // namespace jaxfix::special
