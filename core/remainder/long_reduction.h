// Remainders of any doubles, however small the divisor or large the quotient. D is a double or
// lanes of them. No subnormal is multiplied, as Intel's cores are slow at that.
#pragma once

#include "core/base/elementary.h"

namespace jaxfix {

// A divisor up to this size has an inverse, or remainders, near the ends of the normal range.
inline constexpr double kTinyDivisor = 0x1p-1000;

// Multiplies by a power of two under which a tiny divisor's remainders are normal, and else by 1.
// That changes no quotient: where the dividend overflows, so does the quotient.
template <class D>
class Lift {
  static constexpr double kLeastNormal = 0x1p-1022;

 public:
  Lift() = default;

  JAXFIX_INLINE explicit Lift(D size)
      : factor_(size <= kTinyDivisor ? splat<D>(0x1p128) : splat<D>(1)) {}

  // A subnormal is given a leading bit, whose worth is then taken off.
  JAXFIX_INLINE D up(D x) const {
    const D leading = abs(x) < kLeastNormal ? splat<D>(kLeastNormal) : D{};
    const D normal = bit_cast<D>(to_bits(abs(x)) | to_bits(leading));
    return copysign(normal * factor_ - leading * factor_, x);
  }

  // For an x that `up` can give.
  JAXFIX_INLINE D down(D x) const {
    const D leading = abs(x) < kLeastNormal * factor_ ? splat<D>(kLeastNormal) : D{};
    const D inverse = bit_cast<D>(2 * to_bits(1.0) - to_bits(factor_));
    const D normal = (abs(x) + leading * factor_) * inverse;
    return copysign(bit_cast<D>(to_bits(normal) - to_bits(leading)), x);
  }

  JAXFIX_INLINE Bits<D> octaves() const { return (to_bits(factor_) - to_bits(1.0)) >> 52; }

 private:
  D factor_;
};

// Long division of x's significand by the divisor's, with a digit of 50 bits. A digit is within 3/4
// of the true ratio, so what it leaves is exact.
template <class D>
class LongReduction {
  using Count = Like<int64_t, D>;
  static constexpr int64_t kDigitBits = 50;
  static constexpr uint64_t kFraction = (uint64_t{1} << 52) - 1;

 public:
  LongReduction() = default;

  JAXFIX_INLINE LongReduction(D x, D size) : lift_(size) {
    const D divisor = lift_.up(size), lifted = lift_.up(x);
    const auto overflows = abs(lifted) == kInfinity<double>;
    const D dividend = overflows ? x : lifted;
    const Bits<D> top = field(dividend) + (overflows ? lift_.octaves() : Bits<D>{});
    const auto valid = abs(x) < kInfinity<double> && size > 0.0, needed = valid && abs(x) >= size;
    unreduced_ = valid ? lifted : splat<D>(kNaN<double>);
    unit_ = needed ? bit_cast<D>(field(divisor) << 52) : D{};
    bits_left_ = needed ? convert<int64_t>(top - field(divisor)) : Count{};
    rest_ = copysign(significand(dividend), x);
    size_ = significand(divisor);
    inverse_ = 1.0 / size_;
  }

  // It takes at least one. A step leaves a finished reduction finished.
  JAXFIX_INLINE void step() {
    constexpr double kRounder = 0x1.8p52;
    const Count bits = min(bits_left_, splat<Count>(kDigitBits));
    const D shift = bit_cast<D>((bits + kExponentBias<double>) << 52);
    rest_ = fma(kRounder - fma(rest_, inverse_ * shift, splat<D>(kRounder)), size_, rest_ * shift);
    bits_left_ -= bits;
  }

  JAXFIX_INLINE auto is_unfinished() const { return bits_left_ > 0; }

  JAXFIX_INLINE const Lift<D>& lift() const { return lift_; }

  // Lifted, a number that is congruent to x and smaller than the divisor, with either sign.
  JAXFIX_INLINE D lifted_rest() const { return unit_ > 0.0 ? rest_ * unit_ : unreduced_; }

 private:
  JAXFIX_INLINE static Bits<D> field(D x) { return to_bits(abs(x)) >> 52; }

  JAXFIX_INLINE static D significand(D x) {
    return bit_cast<D>((to_bits(x) & kFraction) | to_bits(1.0));
  }

  Lift<D> lift_;
  Count bits_left_;
  D rest_, size_, inverse_;
  D unit_;  // Of the significands. It is 0 where the result is `unreduced_`.
  D unreduced_;
};

}  // namespace jaxfix
