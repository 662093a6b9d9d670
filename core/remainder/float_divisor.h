// Exact remainders of floats, by fused multiply-adds.
#pragma once

#include "core/remainder/division.h"
#include "core/remainder/long_reduction.h"

namespace jaxfix {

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
      : y_(y), size_(convert<Element<D>>(abs(y))), inverse_(Element<D>{1} / normal_size()) {
    if constexpr (std::is_same_v<V, D>) {
      constexpr Real kLeast = kDouble ? kTinyDivisor : 0x1p-126,
                     kMost = kDouble ? 0x1p1015 : 0x1p124;
      const V limit = size_ <= kLeast || size_ >= 1 / kLeast ? V{} : normal_size() * kMost;
      limit_ = size_ == V{} || size_ == kInfinity<Real> ? splat<V>(kInfinity<Real>) : limit;
    }
  }

  // Whether `step` cannot reduce x, as the inverse or a quotient would leave the normal range.
  // Where the remainder is NaN it always can, since its arithmetic gives NaN too. So it can for an
  // infinite divisor, whose inverse makes every quotient 0.
  JAXFIX_INLINE auto is_extreme([[maybe_unused]] V x) const {
    if constexpr (std::is_same_v<V, D>) {
      return abs(x) >= limit_ && abs(x) < kInfinity<Real>;
    } else {
      return decltype(x < x){};
    }
  }

  // Takes about 50 bits off the quotient, or 22 in a float. With q a multiple of 2^s within 2^s of
  // r / y, r - q y is a multiple of 2^s ULPs of y and smaller than 2^s y, so the fma is exact.
  JAXFIX_INLINE D step(D r) const {
    const D rounder = rounder_for(r), finite_size = min(size_, splat<D>(kLargest<Element<D>>));
    return fma(rounder - fma(r, inverse_, rounder), finite_size, r);
  }

  // `small` where x needs no step. Intel's cores are slow to multiply a subnormal double, so such
  // lanes sit the steps out.
  JAXFIX_INLINE D unless_small([[maybe_unused]] V x, D usual, [[maybe_unused]] D small) const {
    if constexpr (kDouble && kLaneCount<V> > 1) return abs(x) < size_ ? small : usual;
    return usual;
  }

  JAXFIX_INLINE auto is_unfinished(D r) const { return abs(r) >= size_; }

  JAXFIX_INLINE V value() const { return y_; }

  // For a single lane.
  JAXFIX_INLINE D reduce_slowly(D x) const { return static_cast<D>(reduce_extreme(x, size_)); }

  // r is congruent to x and smaller than y, with either sign. A quotient that the type cannot
  // hold is NumPy's, so this follows npy_divmod step by step, as that rounds more than once.
  template <Division kDivision>
  JAXFIX_INLINE Divided<V> finish(V x, V r) const {
    const V zero{}, truncated = with_sign_of(x, r);
    Divided<V> result{zero, rounds_down(kDivision) ? with_sign_of(y_, r) : truncated};
    if constexpr (wants_quotient(kDivision)) {
      const V sign = bit_cast<V>(to_bits(x) ^ to_bits(y_));
      V quotient = over_divisor(y_ == zero ? x : x - truncated);
      if constexpr (rounds_down(kDivision)) {
        quotient = flipped_by(y_, truncated) < zero ? quotient - 1 : quotient;
      }
      const V whole = floor_of(quotient);
      result.quotient = copysign(quotient - whole > Real(0.5) ? whole + 1 : whole, sign);
      if constexpr (rounds_down(kDivision)) {
        const auto may_be_off = abs(whole) >= Real(kDouble ? 0x1p50 : 0x1p21);
        if (JAXFIX_RARELY(any(may_be_off)))
          result.quotient = may_be_off ? true_floor_or(result.quotient, x) : result.quotient;
      }
    }
    return result;
  }

 private:
  // Of a large x / y, if the type holds it. It is then the floor of the rounded quotient, or one
  // less, and what that floor leaves of x is exact.
  JAXFIX_INLINE V true_floor_or(V otherwise, V x) const {
    const V whole = floor_of(over_divisor(x)), lower = whole - 1;
    const V left = flipped_by(y_, less_multiple(x, whole));
    const V from_above = whole - lower == Real{1} ? lower : otherwise;
    return left < V{} ? from_above : left < abs(y_) ? whole : otherwise;
  }

  JAXFIX_INLINE V less_multiple(V x, V times) const {
    if constexpr (kLaneCount<V> == 1) {
      return fma(-times, y_, x);
    } else {
      return convert<Real>(fma(-convert<double>(times), convert<double>(y_), convert<double>(x)));
    }
  }

  JAXFIX_COLD static double reduce_extreme(double x, double size) {
    LongReduction<double> reduction(x, size);
    do {
      reduction.step();
    } while (reduction.is_unfinished());
    return reduction.lift().down(reduction.lifted_rest());
  }

  // A subnormal divisor is extreme, so nothing depends on its inverse, which is slow to find.
  JAXFIX_INLINE D normal_size() const {
    if constexpr (kDouble && kLaneCount<V> > 1)
      return size_ == D{} ? size_ : max(splat<D>(kTinyDivisor), size_);
    return size_;
  }

  // Intel's cores are slow to divide by a subnormal float. Rounded to a float, the quotient of two
  // as doubles is the same (Figueroa, 1995).
  JAXFIX_INLINE V over_divisor(V x) const {
    if constexpr (!kDouble && kLaneCount<V> > 1) {
      if (JAXFIX_RARELY(any(size_ < 0x1p-126)))
        return convert<float>(convert<double>(x) / convert<double>(y_));
    }
    return x / y_;
  }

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
  V limit_{};
  D size_;
  D inverse_;
};

}  // namespace jaxfix
