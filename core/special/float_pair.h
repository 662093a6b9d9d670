// Numbers stored as the sum of two floats, good to about 2^-44. Sums and products are those of
// double_double.h, and nothing here uses a double.
#pragma once

#include "core/special/double_double.h"

namespace jaxfix::special {

using FloatPair = DoubleDouble<float>;

// Within 1 ULP, with bits that differ between devices: only for use under a rounding test. A GPU
// takes a subnormal argument or result for zero.
JAXFIX_INLINE float rough_inverse(float x) {
#ifdef __CUDA_ARCH__
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
  return inverse;
#else
  return 1 / x;
#endif
}

JAXFIX_INLINE FloatPair operator/(FloatPair a, FloatPair b) {
  const float r = rough_inverse(b.high);
  const float quotient = a.high * r;
  return {quotient, fma(-quotient, b.low, fma(-quotient, b.high, a.high) + a.low) * r};
}

// Each needs |a| >= |b|, or a = 0.
JAXFIX_INLINE FloatPair ordered_sum(FloatPair a, FloatPair b) {
  const FloatPair sum = ordered_sum(a.high, b.high);
  return {sum.high, sum.low + (a.low + b.low)};
}
JAXFIX_INLINE FloatPair ordered_sum(FloatPair a, float b) {
  const FloatPair sum = ordered_sum(a.high, b);
  return {sum.high, sum.low + a.low};
}
JAXFIX_INLINE FloatPair ordered_sum(float a, FloatPair b) {
  const FloatPair sum = ordered_sum(a, b.high);
  return {sum.high, sum.low + b.low};
}

JAXFIX_INLINE FloatPair square(FloatPair a) {
  const FloatPair product = exact_product(a.high, a.high);
  return {product.high, fma(a.high + a.high, a.low, product.low)};
}

// Leaves out the terms below kFirst, and divides the rest by x^kFirst.
template <int kFirst = 0, int kCount>
JAXFIX_INLINE float float_horner(const float (&coefficients)[kCount], float x) {
  float sum = coefficients[kCount - 1];
  JAXFIX_UNROLL
  for (int i = kCount - 2; i >= kFirst; --i) sum = fma(sum, x, coefficients[i]);
  return sum;
}

// The terms that have low parts are summed in pairs. Each must be over twice the sum of those
// after it, which makes the subtraction exact.
template <int kCount, int kPairs>
JAXFIX_INLINE FloatPair pair_horner(const float (&highs)[kCount], const float (&lows)[kPairs],
                                    FloatPair x) {
  FloatPair sum{float_horner<kPairs>(highs, x.high), 0};
  JAXFIX_UNROLL
  for (int i = kPairs - 1; i >= 0; --i) {
    const float high = fma(sum.high, x.high, highs[i]);
    const float error = fma(sum.high, x.high, highs[i] - high);
    sum = {high, fma(sum.low, x.high, fma(sum.high, x.low, lows[i])) + error};
  }
  return sum;
}

// The float that everything within `error` of the value rounds to, or NaN if there is none.
JAXFIX_INLINE float round_if_certain(FloatPair value, float error) {
  const float below = value.high + (value.low - error), above = value.high + (value.low + error);
  return below == above ? below : kNaN<float>;
}

}  // namespace jaxfix::special
