// Where each method puts its points in [0, total). A point draws the class whose interval holds it.
#pragma once

#include "core/remainder/integer_divisor.h"
#include "core/sampling/masses.h"

namespace jaxfix {

// How draws with replacement are placed. Exported programs store these values.
enum class Method : int32_t { kIndependent, kSystematic, kStratified, kResidual, kMultinomial };

// These two place points from running sums, and not each by itself.
JAXFIX_INLINE constexpr bool uses_spacings(Method method) {
  return method == Method::kResidual || method == Method::kMultinomial;
}

// Which of a row's kDraw words places a draw.
JAXFIX_INLINE int64_t word_index(Method method, int64_t draw) {
  return method == Method::kSystematic ? 0 : draw;
}

class Points {
 public:
  JAXFIX_INLINE Points(Method method, uint64_t draws, uint64_t total)
      : stratified_(method != Method::kIndependent), total_(total), draws_(), stratum_() {
    if (JAXFIX_RARELY(stratified_)) {
      draws_ = IntegerDivisor<uint64_t>(draws);
      stratum_ = draws_.divide<Division::kDivmod>(total);
    }
  }

  JAXFIX_INLINE uint64_t operator()(uint64_t draw, uint64_t word) const {
    const uint64_t uniform = multiply_high(word, total_);
    if (!stratified_) return uniform;
    // (draw * total + uniform) / draws, within 64 bits.
    return draw * stratum_.quotient +
           draws_.divide<Division::kDivmod>(draw * stratum_.remainder + uniform).quotient;
  }

 private:
  bool stratified_;
  uint64_t total_;
  IntegerDivisor<uint64_t> draws_;
  Divided<uint64_t> stratum_;
};

// Sorted uniform points are the running sums of exponential gaps, over the sum of one gap more.
// Gaps are integers, so the order of summing does not matter.
JAXFIX_INLINE uint64_t spacing(uint64_t word, int64_t draws) {
  const double unit = power_of_two<double>(56 - bit_length(draws));
  return static_cast<int64_t>(exponential(word) * unit) + 1;
}

JAXFIX_INLINE uint64_t spaced_point(uint64_t sum, uint64_t all, uint64_t total) {
  const double fraction = static_cast<double>(sum) / static_cast<double>(all);
  return min(static_cast<uint64_t>(fraction * static_cast<double>(total)), total - 1);
}

// mass * draws = copies * total + rest. Residual resampling gives a class its copies outright.
struct Share {
  uint32_t copies;
  uint64_t rest;

  // The rests add up to less than (open_draws + 1) * total, which this brings below 2^63.
  JAXFIX_INLINE uint64_t residual_mass(int64_t open_draws, uint64_t total) const {
    return rest >> max(bit_length(open_draws) + bit_length(total) - 63, 0);
  }
};

class Shares {
 public:
  JAXFIX_INLINE Shares(int64_t draws, uint64_t total)
      : draws_(draws), total_(total), low_ratio_(draws * (1 - 0x1p-48) / total) {}

  // The estimate is short only of a share that is just past a whole number, so the rest fits.
  JAXFIX_INLINE Share of(uint64_t mass) const {
    const auto copies = static_cast<uint32_t>(static_cast<double>(mass) * low_ratio_);
    const uint64_t rest = mass * draws_ - total_ * copies;
    return rest < total_ ? Share{copies, rest} : Share{copies + 1, rest - total_};
  }

  // For residual resampling. A share that falls short of a whole number by no more than masses may
  // err is that number. With over 2^16 draws the allowance shrinks, so that all that it adds is
  // less than one draw, and the copies never exceed the draws.
  JAXFIX_INLINE Share allotted(uint64_t mass) const {
    const Share share = of(mass);
    const uint64_t allowance = total_ >> max(bit_length(draws_ - 1) + 1, 17);
    const bool is_whole = total_ - share.rest <= allowance * (share.copies + 1);
    return is_whole ? Share{share.copies + 1, 0} : share;
  }

  // How many systematic or stratified Points lie below `end`. Point j does if j * total +
  // uniform_of(j) < end * draws.
  template <class UniformOf>
  JAXFIX_INLINE uint32_t points_below(uint64_t end, UniformOf uniform_of) const {
    const Share share = of(end);
    return share.copies + (uniform_of(share.copies) < share.rest);
  }

 private:
  uint32_t draws_;
  uint64_t total_;
  double low_ratio_;
};

}  // namespace jaxfix
