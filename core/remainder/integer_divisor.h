// Division by multiplication: no trap on x / 0 or INT_MIN / -1, and loops of it vectorise.
#pragma once

#include "core/remainder/division.h"

namespace jaxfix {

template <class T>
class IntegerDivisor {
  using Unsigned = std::make_unsigned_t<T>;
  using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  using Real = std::conditional_t<sizeof(T) <= 2, float, double>;
  using Inverse = std::conditional_t<sizeof(T) == 8, uint64_t, Real>;

 public:
  IntegerDivisor() = default;

  JAXFIX_INLINE explicit IntegerDivisor(T y) : y_(y), size_(magnitude(y) + (y == 0)) {
    if constexpr (sizeof(T) == 8) {
      inverse_ = ~uint64_t{0} / size_;
    } else {
      inverse_ = 1 / (centred(size_) + kCentre);
      offset_ = fma(kCentre + Real(0.5), inverse_, Real(-0.5));
    }
  }

  template <Division kDivision>
  JAXFIX_INLINE Divided<T> divide(T x) const {
    // For opposite signs, floor(x / y) = -1 - (|x| - 1) / |y|.
    const Word opposite = (sign_mask(x) ^ sign_mask(y_)) & (0 - Word{x != 0});
    const Word quotient = rounds_down(kDivision)
                              ? quotient_of(magnitude(x) + opposite) ^ opposite
                              : (quotient_of(magnitude(x)) ^ opposite) - opposite;
    const Word keep = 0 - Word{y_ != 0};
    const Word remainder = static_cast<Word>(x) - quotient * static_cast<Word>(y_);
    return {static_cast<T>(quotient & keep), static_cast<T>(remainder & keep)};
  }

 private:
  // All ones for a negative x. Masks, and not selects, are what compilers vectorise.
  JAXFIX_INLINE static Word sign_mask(T x) {
    return std::is_signed_v<T> ? static_cast<Word>(x >> (8 * sizeof(T) - 1)) : 0;
  }

  JAXFIX_INLINE static Word magnitude(T x) {
    return (static_cast<Word>(x) ^ sign_mask(x)) - sign_mask(x);
  }

  // x - kCentre. AVX2 converts only signed integers.
  static constexpr Real kCentre = sizeof(T) == 4 ? 0x1p31 : 0;
  JAXFIX_INLINE static Real centred(Word x) {
    return static_cast<Real>(static_cast<int32_t>(x - static_cast<Word>(kCentre)));
  }

  JAXFIX_INLINE Word quotient_of(Word x) const {
    if constexpr (sizeof(T) == 8) {
      const Word low = multiply_high(x, inverse_);  // Short by at most 1.
      return low + (x - low * size_ >= size_);
    } else {
      // (x + 1/2) / |y| is at least 1 / 2|y| from any integer, far more than the rounding error.
      // Less 1/2, it rounds to its floor, which the sum leaves in the low bits.
      constexpr Real kRounder = sizeof(T) == 4 ? 0x1.8p52 : 0x1.8p23;
      const Real sum = fma(centred(x), inverse_, offset_) + kRounder;
      return static_cast<Unsigned>(to_bits(sum));
    }
  }

  T y_;
  Word size_;
  Inverse inverse_;
  Real offset_ = 0;
};

}  // namespace jaxfix
