// Speculative sampling (Leviathan, Kalman and Matias, 2023; Chen and others, 2023).
//
// With p the target's probabilities and q the draft's, a draft x is accepted with probability
// p(x) / q(x), and a rejected one is replaced by a draw from max(p - q, 0). Probabilities are
// integer masses out of kCertain, so that their sums do not depend on the order.
#pragma once

#include "core/sampling/cutoff.h"

namespace jaxfix {

inline constexpr int kCertainBits = 51;
inline constexpr float kCertain = int64_t{1} << kCertainBits;

// A class's probability in a row with no fault, times kCertain. A class that is cut, or is more
// than 52 octaves down, rounds to no mass.
template <class Real>
class Probabilities {
 public:
  JAXFIX_INLINE Probabilities(const Cutoff<Real>& cutoff, const RowSummary& row, float temperature)
      : cutoff_(cutoff),
        scale_(LogitScale<Real>::value(row.ordered_top), temperature),
        gain_(static_cast<float>(power_of_two<double>(kCertainBits - row.shift) /
                                 static_cast<double>(row.total))) {}

  JAXFIX_INLINE float operator()(Real x, uint32_t index) const {
    return if_kept(cutoff_.apply(x, index));
  }

  JAXFIX_INLINE bool keeps_all() const { return cutoff_.floor == -kInfinity<Real>; }
  JAXFIX_INLINE float if_kept(Real x) const { return scale_.relative(x) * gain_; }

 private:
  Cutoff<Real> cutoff_;
  LogitScale<Real> scale_;
  float gain_;
};

// What is taken from the target's probabilities before the last token is drawn from them.
enum class Taken : int32_t {
  kNothing,     // Every draft was accepted, or a rejection left no mass over.
  kDraftModel,  // The draft's probabilities.
  kDraftToken,  // A draft that counted as certain: kCertain, at that class alone.
};

// `draft` is 0 where there is no draft model. Gives kNothing if the draft is accepted.
JAXFIX_INLINE Taken judge_draft(uint64_t word, float target, float draft) {
  const bool certain = to_mass(draft) == 0;
  if (multiply_high(word, to_mass(certain ? kCertain : draft)) < to_mass(target)) {
    return Taken::kNothing;
  }
  return certain ? Taken::kDraftToken : Taken::kDraftModel;
}

JAXFIX_INLINE uint64_t residual_mass(float target, float taken) {
  return to_mass(max(target - taken, 0.0f));
}

}  // namespace jaxfix
