// The remainder family, equal to NumPy's bit for bit.
#pragma once

#include "core/calls.h"

namespace jaxfix {

JAXFIX_INLINE constexpr bool rounds_down(Division division) {
  return division != Division::kFmod && division != Division::kTruncDivide;
}
JAXFIX_INLINE constexpr bool wants_quotient(Division division) {
  return division != Division::kFmod && division != Division::kRemainder;
}
JAXFIX_INLINE constexpr bool wants_remainder(Division division) {
  return division != Division::kFloorDivide && division != Division::kTruncDivide;
}

// Calls `visit` with an element and the division as a compile-time constant.
template <class Visit>
void dispatch_division(const RemainderCall& call, Visit&& visit) {
  dispatch_real(call.dtype, [&](auto element) {
    using D = Division;
    switch (call.division) {
      case D::kRemainder:
        return visit(element, std::integral_constant<D, D::kRemainder>{});
      case D::kFmod:
        return visit(element, std::integral_constant<D, D::kFmod>{});
      case D::kFloorDivide:
        return visit(element, std::integral_constant<D, D::kFloorDivide>{});
      case D::kDivmod:
        return visit(element, std::integral_constant<D, D::kDivmod>{});
      case D::kTruncDivide:
        if constexpr (kIsFloat<decltype(element)>) {
          return visit(element, std::integral_constant<D, D::kTruncDivide>{});
        }
    }
    throw std::invalid_argument("trunc_divide takes floats");
  });
}

template <class V>
struct Divided {
  V quotient;
  V remainder;
};

// Exact by the C standard, on both devices, but slow.
JAXFIX_COLD double library_fmod(double x, double y) { return ::fmod(x, y); }

// What depends on the divisor alone, so that a scalar divisor pays for it once. V holds floats or
// doubles; the reduction always runs in as many lanes of doubles.
template <class V>
class FloatDivisor {
  using D = Like<double, V>;
  static constexpr bool kDouble = std::is_same_v<V, D>;

 public:
  JAXFIX_INLINE explicit FloatDivisor(V y)
      : y_(y), size_(abs(convert<double>(y))), inverse_(1.0 / size_) {
    // Outside these bounds the inverse or a partial quotient leaves the normal range. Floats only
    // get there with a zero, an infinity or a NaN.
    const D largest = min(size_ * 0x1p1015, splat<D>(kInfinity<double>));
    dividend_limit_ = size_ > 0x1p-1000 && size_ < 0x1p1000 ? largest : D{};
  }

  // NumPy's npy_divmod, step by step: its quotient is rounded more than once.
  template <Division kDivision>
  JAXFIX_INLINE Divided<V> divide(V x) const {
    const V zero{};
    const V truncated = copysign(convert<Element<V>>(reduce(abs(convert<double>(x)))), x);
    const auto wraps = (truncated < zero && y_ > zero) || (truncated > zero && y_ < zero);
    Divided<V> result{zero, truncated};
    if constexpr (rounds_down(kDivision)) {
      result.remainder = copysign(wraps ? truncated + y_ : truncated, y_);
    }
    if constexpr (wants_quotient(kDivision)) {
      V quotient = (y_ == zero ? x : x - truncated) / y_;
      if constexpr (rounds_down(kDivision)) quotient = wraps ? quotient - 1 : quotient;
      const V whole = floor_of(quotient);
      const V sign = bit_cast<V>(to_bits(x) ^ to_bits(y_));
      result.quotient = copysign(quotient - whole > Element<V>(0.5) ? whole + 1 : whole, sign);
    }
    return result;
  }

 private:
  JAXFIX_INLINE static V floor_of(V x) {
    if constexpr (kLaneCount<V> == 1) {
      return floor(x);
    } else {
      return convert<Element<V>>(floor(convert<double>(x)));
    }
  }

  // One step takes up to 50 bits off the quotient. With q a multiple of 2^s within 2^s of r / y,
  // r - q y is a multiple of 2^s ULPs of y and smaller than 2^s y, so the fma is exact.
  JAXFIX_INLINE D step(D r) const {
    // Adding and subtracting `rounder` leaves an integer of few enough bits. A float divisor is
    // short enough for any.
    D rounder = splat<D>(0x1p52);
    if constexpr (kDouble) {
      using Word = Like<int64_t, D>;
      const Word exponent = bit_cast<Word>(r * inverse_) & 0x7ff0000000000000;
      rounder = bit_cast<D>(max(exponent + (int64_t{3} << 52), bit_cast<Word>(rounder)));
    }
    rounder = copysign(rounder, r);
    return fma(rounder - fma(r, inverse_, rounder), size_, r);
  }

  // x mod |y|, for x >= 0.
  JAXFIX_INLINE D reduce(D x) const {
    const auto ordinary = x < dividend_limit_;
    if (any(!ordinary)) {
      for (int i = 0; i < kLaneCount<D>; ++i) {
        set_lane(x, i, library_fmod(lane(x, i), lane(size_, i)));
      }
      return x;
    }
    do {
      x = step(x);
    } while (any(abs(x) >= size_));
    return x < 0.0 ? x + size_ : x;
  }

  V y_;
  D size_;
  D inverse_;
  D dividend_limit_;
};

// Division by multiplication: no trap on x / 0 or INT_MIN / -1, and loops of it vectorise.
template <class T>
class IntegerDivisor {
  using Unsigned = std::make_unsigned_t<T>;
  using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  using Real = std::conditional_t<sizeof(T) <= 2, float, double>;
  using Inverse = std::conditional_t<sizeof(T) == 8, uint64_t, Real>;

 public:
  JAXFIX_INLINE explicit IntegerDivisor(T y) : y_(y), size_(magnitude(y) + (y == 0)) {
    if constexpr (sizeof(T) == 8) {
      inverse_ = ~uint64_t{0} / size_;
    } else {
      inverse_ = 1 / to_real(size_);
    }
  }

  template <Division kDivision>
  JAXFIX_INLINE Divided<T> divide(T x) const {
    // For opposite signs, floor(x / y) = -1 - (|x| - 1) / |y|.
    const bool opposite = negative(x) != negative(y_) && x != 0;
    Word quotient;
    if constexpr (rounds_down(kDivision)) {
      quotient = quotient_of(magnitude(x) - opposite) ^ (0 - Word{opposite});
    } else {
      quotient = (quotient_of(magnitude(x)) ^ (0 - Word{opposite})) + opposite;
    }
    const Word keep = 0 - Word{y_ != 0};
    const Word remainder = static_cast<Word>(x) - quotient * static_cast<Word>(y_);
    return {static_cast<T>(quotient & keep), static_cast<T>(remainder & keep)};
  }

 private:
  JAXFIX_INLINE static bool negative([[maybe_unused]] T x) {
    if constexpr (std::is_signed_v<T>) {
      return x < 0;
    } else {
      return false;
    }
  }

  JAXFIX_INLINE static Word magnitude(T x) {
    return negative(x) ? 0 - static_cast<Word>(x) : static_cast<Word>(x);
  }

  // AVX2 converts only signed integers.
  JAXFIX_INLINE static Real to_real(Word x) {
    if constexpr (sizeof(T) == 4) {
      return static_cast<Real>(static_cast<int32_t>(x ^ 0x80000000u)) + 0x1p31;
    } else {
      return static_cast<Real>(static_cast<int32_t>(x));
    }
  }

  JAXFIX_INLINE Word quotient_of(Word x) const {
    if constexpr (sizeof(T) == 8) {
      const Word low = multiply_high(x, inverse_);  // Short by at most 1.
      return low + (x - low * size_ >= size_);
    } else {
      // (x + 1/2) / |y| is at least 1 / 2|y| from any integer, far more than the rounding error.
      // Less 1/2, it rounds to its floor, which the sum leaves in the low bits.
      constexpr Real kRounder = sizeof(T) == 4 ? 0x1.8p52 : 0x1.8p23;
      const Real sum = fma(to_real(x) + Real(0.5), inverse_, Real(-0.5)) + kRounder;
      return static_cast<Unsigned>(to_bits(sum));
    }
  }

  T y_;
  Word size_;
  Inverse inverse_;
};

template <class V>
using Divisor = std::conditional_t<std::is_integral_v<V>, IntegerDivisor<V>, FloatDivisor<V>>;

}  // namespace jaxfix
