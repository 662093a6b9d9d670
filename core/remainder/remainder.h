// The remainder family, equal to NumPy's bit for bit.
#pragma once

#include "core/base/dtypes.h"

namespace jaxfix {

// kTruncDivide is the quotient that goes with fmod; only its derivative asks for it.
enum class Division { kRemainder, kFmod, kFloorDivide, kTruncDivide, kDivmod };

JAXFIX_INLINE constexpr bool rounds_down(Division division) {
  return division != Division::kFmod && division != Division::kTruncDivide;
}
JAXFIX_INLINE constexpr bool wants_quotient(Division division) {
  return division != Division::kFmod && division != Division::kRemainder;
}
JAXFIX_INLINE constexpr bool wants_remainder(Division division) {
  return division != Division::kFloorDivide && division != Division::kTruncDivide;
}

template <class V>
struct Divided {
  V quotient;
  V remainder;
};

// Exact by the C standard, on both devices, but slow.
JAXFIX_COLD double library_fmod(double x, double y) { return ::fmod(x, y); }
JAXFIX_COLD float library_fmod(float x, float y) { return ::fmodf(x, y); }

// What depends on the divisor alone, so that a scalar divisor pays for it once. V holds floats or
// doubles. The reduction runs in as many lanes of doubles, or on a GPU with little float64 in a
// float.
template <class V, class D = Like<double, V>>
class FloatDivisor {
  using Real = Element<V>;
  static constexpr bool kDouble = std::is_same_v<Real, double>;
  static constexpr bool kInFloat = std::is_same_v<D, float>;

 public:
  using Reduced = D;

  FloatDivisor() = default;

  JAXFIX_INLINE explicit FloatDivisor(V y)
      : y_(y), size_(convert<Element<D>>(abs(y))), inverse_(Element<D>{1} / size_) {
    const V infinity = splat<V>(kInfinity<Real>);
    if constexpr (kDouble) {
      limit_ = size_ > 0x1p-1000 && size_ < 0x1p1000 ? min(size_ * 0x1p1015, infinity) : V{};
    } else if constexpr (kInFloat) {
      limit_ = size_ > 0x1p-126f && size_ < 0x1p126f ? size_ * 0x1p124f : 0;
    } else {
      limit_ = abs(y) > 0 && abs(y) < infinity ? infinity : V{};
    }
  }

  // Whether `step` can reduce x: neither the inverse nor a quotient leaves the normal range.
  JAXFIX_INLINE auto is_ordinary(V x) const { return abs(x) < limit_; }

  // Takes about 50 bits off the quotient, or 22 in a float. With q a multiple of 2^s within 2^s of
  // r / y, r - q y is a multiple of 2^s ULPs of y and smaller than 2^s y, so the fma is exact.
  JAXFIX_INLINE D step(D r) const {
    const D rounder = rounder_for(r);
    return fma(rounder - fma(r, inverse_, rounder), size_, r);
  }

  JAXFIX_INLINE auto is_unfinished(D r) const { return abs(r) >= size_; }

  JAXFIX_INLINE D reduce_slowly(D x) const {
    for (int i = 0; i < kLaneCount<D>; ++i)
      set_lane(x, i, library_fmod(lane(x, i), lane(size_, i)));
    return x;
  }

  // r is congruent to x and smaller than y, with either sign. The quotient follows NumPy's
  // npy_divmod step by step, as that rounds more than once.
  template <Division kDivision>
  JAXFIX_INLINE Divided<V> finish(V x, V r) const {
    const V zero{}, truncated = with_sign_of(x, r);
    Divided<V> result{zero, rounds_down(kDivision) ? with_sign_of(y_, r) : truncated};
    if constexpr (wants_quotient(kDivision)) {
      const V sign = bit_cast<V>(to_bits(x) ^ to_bits(y_));
      V quotient = (y_ == zero ? x : x - truncated) / y_;
      if constexpr (rounds_down(kDivision)) {
        quotient = flipped_by(y_, truncated) < zero ? quotient - 1 : quotient;
      }
      const V whole = floor_of(quotient);
      result.quotient = copysign(quotient - whole > Real(0.5) ? whole + 1 : whole, sign);
    }
    return result;
  }

 private:
  JAXFIX_INLINE static V flipped_by(V sign, V x) {
    return bit_cast<V>(to_bits(x) ^ (to_bits(sign) & kSignBit<V>));
  }

  JAXFIX_INLINE V with_sign_of(V sign, V r) const {
    const V signed_r = flipped_by(sign, r);
    return copysign(signed_r < V{} ? signed_r + abs(y_) : signed_r, sign);
  }

  JAXFIX_INLINE static V floor_of(V x) {
    if constexpr (kLaneCount<V> == 1) {
      return floor(x);
    } else {
      return convert<Real>(floor(convert<double>(x)));
    }
  }

  // Adding and subtracting this leaves r / y an integer of at most 50 bits, or 22 in a float. In
  // doubles, a float divisor is short enough for an integer of any length.
  JAXFIX_INLINE D rounder_for(D r) const {
    if constexpr (kDouble) {
      // 1.5 * 2^max(52, exponent of r + exponent of the inverse + 4). A GPU wants 32-bit words.
      constexpr int kLow = kLaneCount<D> == 1 ? 32 : 0, kField = 52 - kLow;
      using Word = std::conditional_t<kLaneCount<D> == 1, int32_t, int64_t>;
      const auto field = [](D x) {
        return convert<Word>(to_bits(x) >> kLow) & (Word{0x7ff} << kField);
      };
      constexpr Word kOne = Word{1} << kField;
      // Summed unsigned, as GCC regroups a vector's terms in a way that overflows.
      const auto bias =
          convert<std::make_unsigned_t<Word>>(field(inverse_) - (1019 * kOne - kOne / 2));
      const auto scaled = convert<Word>(convert<std::make_unsigned_t<Word>>(field(r)) + bias);
      const auto word = max(scaled, splat<Like<Word, D>>(1075 * kOne + kOne / 2));
      return bit_cast<D>(convert<uint64_t>(word) << kLow);
    } else if constexpr (kInFloat) {
      const float power = bit_cast<float>(to_bits(r * inverse_) & to_bits(kInfinity<float>));
      return max(6 * power, 0x1.8p23f);
    } else {
      return copysign(splat<D>(0x1p52), r);
    }
  }

  V y_;
  V limit_;
  D size_;
  D inverse_;
};

// Division by multiplication: no trap on x / 0 or INT_MIN / -1, and loops of it vectorise.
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

template <class V>
using Divisor = std::conditional_t<std::is_integral_v<V>, IntegerDivisor<V>, FloatDivisor<V>>;

// Several values go through the steps together, so that they overlap and share each branch. A step
// leaves a finished value finished.
template <Division kDivision, class V, class AnyDivisor, int kCount>
JAXFIX_INLINE void divide(const V (&x)[kCount], const AnyDivisor (&y)[kCount],
                          Divided<V> (&results)[kCount]) {
  if constexpr (std::is_integral_v<V>) {
    JAXFIX_UNROLL
    for (int i = 0; i < kCount; ++i) results[i] = y[i].template divide<kDivision>(x[i]);
  } else {
    using Reduced = typename AnyDivisor::Reduced;
    Reduced r[kCount];
    auto ordinary = y[0].is_ordinary(x[0]);
    JAXFIX_UNROLL
    for (int i = 0; i < kCount; ++i) {
      r[i] = convert<Element<Reduced>>(x[i]);
      ordinary &= y[i].is_ordinary(x[i]);
    }
    if (JAXFIX_RARELY(any(!ordinary))) {
      JAXFIX_UNROLL
      for (int i = 0; i < kCount; ++i) r[i] = y[i].reduce_slowly(r[i]);
    } else {
      decltype(y[0].is_unfinished(r[0])) unfinished;
      do {
        unfinished = decltype(unfinished){};
        JAXFIX_UNROLL
        for (int i = 0; i < kCount; ++i) unfinished |= y[i].is_unfinished(r[i] = y[i].step(r[i]));
      } while (any(unfinished));
    }
    JAXFIX_UNROLL
    for (int i = 0; i < kCount; ++i) {
      results[i] = y[i].template finish<kDivision>(x[i], convert<Element<V>>(r[i]));
    }
  }
}

}  // namespace jaxfix
