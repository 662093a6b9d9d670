// The logarithms that digamma needs, for positive normal arguments. Their errors are absolute.
#pragma once

#include "core/special/double_double.h"
#include "core/special/generated_fits.h"
#include "core/special/generated_log_table.h"

namespace jaxfix::special {

inline constexpr int kFractionBits = 52;
inline constexpr uint64_t kExponentMask = uint64_t{0x7ff} << kFractionBits;

// The largest power of two that is at most y.
template <class V>
JAXFIX_INLINE V power_of_two_below(V y) {
  return bit_cast<V>(to_bits(y) & kExponentMask);
}

// The power of two that is within a factor of sqrt(2) of y.
template <class V>
JAXFIX_INLINE V nearest_power_of_two(V y) {
  // The low word of the offset hardly moves the boundary, and would cost a GPU a carry.
  const uint64_t offset = (to_bits(1.0) - to_bits(kSqrtHalf)) >> 32 << 32;
  return bit_cast<V>((to_bits(y) + offset) & kExponentMask);
}

// 1 / power, but 0 for 2^1023.
template <class V>
JAXFIX_INLINE V invert_power_of_two(V power) {
  return bit_cast<V>(2 * to_bits(1.0) - to_bits(power));
}

// floor(log2(y)). AVX2 cannot convert 64-bit integers, so the exponent is laid into a fraction.
template <class V>
JAXFIX_INLINE V exponent_of(V y) {
  return bit_cast<V>(to_bits(y) >> kFractionBits | to_bits(0x1p52)) - (0x1p52 + 1023);
}

template <class V>
JAXFIX_INLINE V look_up(const double* table, Bits<V> index) {
  V values{};
  JAXFIX_UNROLL
  for (int i = 0; i < kLaneCount<V>; ++i) set_lane(values, i, table[lane(index, i)]);
  return values;
}

// ln(y) within 2^-66.
template <class V>
JAXFIX_INLINE DoubleDouble<V> logarithm(DoubleDouble<V> y) {
  const Bits<V> bits = to_bits(y.high);
  const Bits<V> slice = bits >> (kFractionBits - kLogTableBits) & ((1u << kLogTableBits) - 1);
  const V mantissa = bit_cast<V>((bits & ~kExponentMask) | to_bits(1.0));
  const V exponent = exponent_of(y.high);
  const V scale = look_up<V>(log_inverses(), slice);

  // y = 2^exponent (1 + r + r_low) / scale.
  const V r = fma(mantissa, scale, splat<V>(-1));
  const V r_low = y.low * invert_power_of_two(power_of_two_below(y.high)) * scale;

  const V table_high = fma(exponent, splat<V>(kLn2High), look_up<V>(log_highs(), slice));
  const V table_low = fma(exponent, splat<V>(kLn2Low), look_up<V>(log_lows(), slice));
  const DoubleDouble<V> sum = ordered_sum(table_high, r);
  return {sum.high, fma(r, fma(r, horner(kLog64, r), -r_low), sum.low + (table_low + r_low))};
}

}  // namespace jaxfix::special
