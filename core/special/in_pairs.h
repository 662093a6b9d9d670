// Digamma and trigamma of up to 32 bits, for GPUs with little float64. An estimate in pairs of
// floats gives the bits of digamma.h and trigamma.h, or NaN in the few lanes where it cannot tell
// how they round. Each bound is about twice the largest error found on any float32.
#pragma once

#include "core/special/float_pair.h"
#include "core/special/generated_pair_fits.h"
#include "core/special/polygamma.h"

namespace jaxfix::special {

// Past this the small terms no longer matter, and their fits would overflow.
inline constexpr float kPairCap = 0x1p20f;

// For y >= 1/2.
JAXFIX_INLINE FloatPair pair_logarithm(FloatPair y) {
  // y = 2^exponent m, with m within a factor of sqrt(2) of 1.
  const uint32_t shift = (to_bits(y.high) - to_bits(float{kSqrtHalf})) >> 23 << 23;
  const float exponent = static_cast<float>(static_cast<int32_t>(shift) >> 23);
  const float scale = max(bit_cast<float>(to_bits(1.f) - shift), 0.f);  // 0 once it underflows.
  const FloatPair m{bit_cast<float>(to_bits(y.high) - shift), y.low * scale};
  const FloatPair s = FloatPair{m.high - 1, m.low} / ordered_sum(1.f, m);
  return ordered_sum(FloatPair{kPairLn2High, kPairLn2Low} * exponent,
                     s * pair_horner(kPairLog, kPairLogLows, square(s)));
}

// The pole term of reflection.h.
template <bool kAnyNegative>
JAXFIX_INLINE FloatPair pair_pole(float x) {
  if constexpr (kAnyNegative) {
    const float d = x - rint(x);
    const FloatPair z = exact_product(d, d);
    const FloatPair numerator = ordered_sum(0.25f, -z) * pair_horner(kPairCot, kPairCotLows, z);
    return select(x < 0, numerator, FloatPair{1, 0}) /
           select(x < 0, ordered_sum(1.f, -z) * d, FloatPair{x, 0});
  } else {
    const float r = rough_inverse(x);
    return {r, fma(-r, x, 1.f) * r};
  }
}

struct PairEstimate {
  FloatPair value;
  float error;
};

// The formula of `digamma64`.
template <bool kAnyNegative>
JAXFIX_INLINE PairEstimate pair_estimate(Digamma<float>, float x) {
  const FloatPair y = exact_sum(abs(x), 0.5f);
  const float capped = min(y.high, kPairCap);
  const float tail = float_horner(kPairDigammaNumerator, capped) *
                     rough_inverse(float_horner(kPairDigammaDenominator, capped));
  const FloatPair divisor = ordered_sum(ordered_sum(square({capped, y.low}), kPairOffset), -tail);
  const FloatPair excess = FloatPair{kPairOneOver24High, kPairOneOver24Low} / divisor;
  const FloatPair value = pair_logarithm(y) + excess + -pair_pole<kAnyNegative>(x);
  const float rounding = fma(abs(value.high), 0x1p-39f, 0x1p-36f);
  return {value, fma(tail * 0x1p-16f, excess.high * excess.high, rounding)};
}

// Trigamma<float> is not correctly rounded, so this follows its fit, as a continued fraction.
template <bool kAnyNegative>
JAXFIX_INLINE PairEstimate pair_estimate(Trigamma<float>, float x) {
  const FloatPair y = exact_sum(abs(x), 0.5f);
  const float capped = min(abs(x), kPairCap);
  const float tail = float_horner(kPairTrigammaNumerator, capped) *
                     rough_inverse(float_horner(kPairTrigammaDenominator, capped));
  const FloatPair inner = FloatPair{kPairInnerHigh, kPairInnerLow} / ordered_sum(y, tail);
  FloatPair smooth = FloatPair{kPairOuterHigh, kPairOuterLow} /
                     ordered_sum(FloatPair{y.high, y.low + kPairShift}, inner);
  // The tail's error reaches the result by this product. The constant covers underflow.
  const float reach = smooth.high * inner.high;
  const float tail_error = fma(reach * reach, smooth.high * 0x1p-19f, 0x1p-145f);
  if constexpr (kAnyNegative) {
    const FloatPair pi_squared{kPairPiSquaredHigh, kPairPiSquaredLow};
    smooth = select(x < 0, ordered_sum(pi_squared, -smooth), smooth);
  }
  const FloatPair value = square(pair_pole<kAnyNegative>(x)) + smooth;
  return {value, fma(value.high, 0x1p-38f, tail_error)};
}

template <template <class> class Function, bool kAnyNegative>
JAXFIX_INLINE float estimate_in_pairs(float x) {
  const PairEstimate estimate = pair_estimate<kAnyNegative>(Function<float>{}, x);
  return round_if_certain(estimate.value, estimate.error);
}

// Equals `evaluate`.
template <template <class> class Function, class T>
JAXFIX_INLINE T evaluate_in_pairs(T x) {
  const float value = estimate_in_pairs<Function, true>(widen(x));
  if constexpr (sizeof(T) == 2) {
    // Rounding twice is safe away from the ties of T.
    const T nearer = narrow<T>(value * (1 - 0x1p-22f)), further = narrow<T>(value * (1 + 0x1p-22f));
    if (value == value && nearer.bits == further.bits) return nearer;
  } else if (value == value) {
    return value;
  }
  return evaluate<Function>(x);
}

}  // namespace jaxfix::special
