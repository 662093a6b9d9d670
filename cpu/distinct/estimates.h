// Cheap bounds on scores, which spare most classes an exact one.
#pragma once

#include "core/sampling/exponential_scores.h"

namespace jaxfix::cpu {

// Covers the error of rough_log2, and rounding.
inline constexpr float kLog2Slack = 0.1f;

// At most 0.09 below log2 x for a normal x, and above it for a subnormal.
template <class Real>
JAXFIX_INLINE float rough_log2(Real x) {
  constexpr int kDropped = 8 * sizeof(Real) - 32;
  const auto leading = static_cast<int32_t>(to_bits(x) >> kDropped);
  return leading * power_of_two<float>(kDropped - kFractionBits<Real>) - kExponentBias<Real>;
}

// Below log2 of the class's score, as E >= u.
template <class Scale>
JAXFIX_INLINE float log2_score_below(const ExponentialScorer<Scale>& scorer, typename Scale::Real x,
                                     uint32_t high) {
  const float log2_u = rough_log2(static_cast<float>(static_cast<int32_t>(high >> 1))) - 31;
  const float log2_weight =
      Scale::kLog ? static_cast<float>(scorer.depth(x)) * float{kLog2E} : rough_log2(x);
  return log2_u - log2_weight - kLog2Slack;
}

// Above log2 of the score that has these bits.
JAXFIX_INLINE float log2_score_above(uint64_t score) {
  return static_cast<float>(score) * power_of_two<float>(-kScoreFractionBits) - kScoreBias +
         kLog2Slack;
}

}  // namespace jaxfix::cpu
