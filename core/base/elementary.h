// Exponentials and logarithms from IEEE operations alone, so that every device agrees.
#pragma once

#include <limits>

#include "core/base/dtypes.h"
#include "core/base/exp2_coefficients.h"

namespace jaxfix {

inline constexpr double kLog2E = 1.4426950408889634;
inline constexpr double kLn2 = 0.6931471805599453;

template <class Real>
inline constexpr int kFractionBits = std::numeric_limits<Real>::digits - 1;
template <class Real>
inline constexpr int kExponentBias = std::numeric_limits<Real>::max_exponent - 1;
template <class Real>
inline constexpr Real kLargest = std::numeric_limits<Real>::max();

// For exponents of the normal range.
template <class Real>
JAXFIX_INLINE Real power_of_two(int exponent) {
  return bit_cast<Real>(static_cast<Bits<Real>>(exponent + kExponentBias<Real>)
                        << kFractionBits<Real>);
}

// Rounds to nearest. AVX2 has no such instruction, and the sum of two exact halves vectorises.
JAXFIX_INLINE double to_double(uint64_t x) {
#ifdef JAXFIX_AVX
  const double high = bit_cast<double>(to_bits(0x1p84) | x >> 32) - (0x1p84 + 0x1p52);
  return high + bit_cast<double>(to_bits(0x1p52) | (x & 0xffffffffu));
#else
  return static_cast<double>(x);
#endif
}

// For bits that fit in a Real's fraction. AVX2 cannot count leading zeros, but a subtraction does.
template <class Real>
JAXFIX_INLINE int fraction_length(Bits<Real> bits) {
#ifdef JAXFIX_AVX
  const Real whole = power_of_two<Real>(kFractionBits<Real>);
  const Real value = bit_cast<Real>(to_bits(whole) | bits) - whole;
  return max(static_cast<int>(to_bits(value) >> kFractionBits<Real>) - kExponentBias<Real> + 1, 0);
#else
  return bit_length(bits);
#endif
}

// floor(log2 |x|), subnormals included. Zero gives one less than the least subnormal.
template <class Real>
JAXFIX_INLINE int exponent_of(Real x) {
  const Bits<Real> bits = to_bits(x) & ~kSignBit<Real>;
  const int field = static_cast<int>(bits >> kFractionBits<Real>);
  return (field > 0 ? field
                    : fraction_length<Real>(bits) - kFractionBits<Real>)-kExponentBias<Real>;
}

// Multiplies by a power of two that may itself be out of range.
template <class Real>
class PowerOfTwo {
 public:
  JAXFIX_INLINE explicit PowerOfTwo(int exponent)
      : first_(power_of_two<Real>(exponent / 2)),
        second_(power_of_two<Real>(exponent - exponent / 2)) {}

  JAXFIX_INLINE Real times(Real x) const { return x * first_ * second_; }

 private:
  Real first_;
  Real second_;
};

// 2^(kOffset - kOctaves * depth), for a normal result. kOctaves is a power of two, so the products
// are exact. The first sum leaves the result's exponent in its low bits.
template <int kOffset, int kOctaves>
JAXFIX_INLINE float exp2_below(float depth) {
  constexpr float kRounder = 0x1.8p23f + kOffset;
  const float rounded = fma(depth, -float{kOctaves}, kRounder);
  const float fraction = exp2_near_zero(fma(depth, -float{kOctaves}, kRounder - rounded));
  return bit_cast<float>(to_bits(fraction) + (to_bits(rounded) << 23));
}

// min(x, 1), for x >= 0. On a GPU it is part of the instruction that makes x.
JAXFIX_INLINE float at_most_one(float x) {
#ifdef __CUDA_ARCH__
  return __saturatef(x);
#else
  return min(x, 1.0f);
#endif
}

// ln((1 + s) / (1 - s)), for |s| up to 0.2.
template <class V>
JAXFIX_INLINE V twice_atanh(V s) {
  const V square = s * s;
  V series = splat<V>(2.0 / 19);
  JAXFIX_UNROLL
  for (int odd = 17; odd > 0; odd -= 2) series = series * square + 2.0 / odd;
  return series * s;
}

// ln(1 + f), for 1 + f within a factor of sqrt(2) of 1.
template <class V>
JAXFIX_INLINE V log_near_one(V f) {
  return twice_atanh(f / (2.0 + f));
}

// ln(1 + f), for f from 0 to 1.
template <class V>
JAXFIX_INLINE V log_one_plus(V f) {
  const auto high = f > 0.4142135623730951;
  return (high ? splat<V>(kLn2) : V{}) + log_near_one(high ? (f - 1.0) * 0.5 : f);
}

// ln(a / b) within 2^-49 relative, for positive a and b whose ratio is normal, as they are. The
// ratio is never formed, so this is as precise next to 1 as elsewhere.
template <class V>
JAXFIX_INLINE V log_ratio(V a, V b) {
  constexpr uint64_t kOctave = uint64_t{1} << 52;
  const Bits<V> step = (to_bits(a) - to_bits(b) + kOctave / 2) & (0 - kOctave);
  const V near = bit_cast<V>(to_bits(b) + step);  // Within a factor of 1.5 of a.
  const V octaves = bit_cast<V>((step ^ kSignBit<V>) >> 52 | to_bits(0x1p52)) - (0x1p52 + 2048);
  return octaves * kLn2 + twice_atanh((a - near) / (a + near));
}

// e^-x within (2 + x) 2^-52 relative, for x from 0 to 700.
template <class V>
JAXFIX_INLINE V exp_of_minus(V x) {
  const V rounded = x * kLog2E + 0x1p52;  // Its low bits are a whole number of octaves.
  const V rest = (rounded - 0x1p52) * kLn2 - x;
  double factorial = 6227020800;
  V series = splat<V>(1 / factorial);
  JAXFIX_UNROLL
  for (int power = 13; power > 0; --power) series = series * rest + 1 / (factorial /= power);
  return bit_cast<V>(to_bits(series) - (to_bits(rounded) << 52));
}

// ln x within 2^-50 relative, for normal x > 0.
JAXFIX_INLINE double natural_log(double x) {
  const int exponent = exponent_of(x * 1.4142135623730951);
  return exponent * kLn2 + log_near_one(x * power_of_two<double>(-exponent) - 1);
}

// -ln(1 - u) for u = (word + 1/2) / 2^64, as precise at either end as in the middle.
JAXFIX_INLINE double exponential(uint64_t word) {
  const bool small = word < uint64_t{1} << 62;
  const double tail = (to_double(small ? word : ~word) + 0.5) * 0x1p-64;
  const int exponent = small ? 0 : exponent_of(tail * 1.4142135623730951);
  const double f = small ? -tail : tail * power_of_two<double>(-exponent) - 1;
  return -(exponent * kLn2 + log_near_one(f));
}

}  // namespace jaxfix
