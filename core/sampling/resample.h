// Where each method puts its points in [0, total). A point draws the class whose interval holds it.
#pragma once

#include "core/remainder/remainder.h"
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

  JAXFIX_INLINE Share(uint64_t mass, int64_t draws, uint64_t total) {
    using Big = __int128;
    const double estimate = static_cast<double>(mass) / static_cast<double>(total) * draws;
    copies = static_cast<uint32_t>(estimate);
    Big left = Big(mass) * draws - Big(total) * copies;
    if (left < 0) {
      --copies;
      left += total;
    } else if (left >= Big(total)) {
      ++copies;
      left -= total;
    }
    rest = static_cast<uint64_t>(left);
  }

  // The rests add up to open_draws * total, which this brings below 2^63.
  JAXFIX_INLINE uint64_t residual_mass(int64_t open_draws, uint64_t total) const {
    return rest >> max(bit_length(open_draws) + bit_length(total) - 63, 0);
  }
};

}  // namespace jaxfix
