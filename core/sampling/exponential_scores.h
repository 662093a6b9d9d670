// Draws without replacement, as a top-k by score. Class i's score is the exponential sort key
// E_i / w_i (Efraimidis and Spirakis, 2006), and classes are drawn from the least score up. Ties go
// to the lower index.
//
// A score is a float with 12 exponent and 52 fraction bits, compared as an integer. A shorter one
// would tie so often in long rows that the order would lean towards low indices.
#pragma once

#include "core/sampling/masses.h"

namespace jaxfix {

inline constexpr int kScoreBias = 1091;  // Puts the least score's exponent at 1.
inline constexpr int kScoreFractionBits = 52;

// The high half of class i's word comes four to a block, and is all that a pre-filter needs.
JAXFIX_INLINE uint32_t score_word(const Stream& stream, Purpose half, uint32_t index) {
  return word_at(stream.block(half, index / 4, 0), index);
}

template <class Scale>
class ExponentialScorer {
 public:
  using Real = typename Scale::Real;

  JAXFIX_INLINE explicit ExponentialScorer(uint64_t ordered_top)
      : top_(Scale::value(ordered_top)) {}

  JAXFIX_INLINE bool has_score(Real x) const { return Scale::kLog ? depth(x) >= -1024 : x > 0; }

  // A finite logit too low to have a score. These follow the others, in index order.
  JAXFIX_INLINE bool trails(Real x) const {
    return Scale::kLog && x > Scale::kAbsent && !has_score(x);
  }

  // For logits.
  JAXFIX_INLINE Real depth(Real x) const { return x - top_; }

  JAXFIX_INLINE Real top() const { return top_; }

  // For a class that has one.
  JAXFIX_INLINE uint64_t score(uint32_t low, uint32_t high, Real x) const {
    int exponent;
    double fraction;
    if constexpr (Scale::kLog) {
      const double log2_weight = (static_cast<double>(x) - static_cast<double>(top_)) * kLog2E;
      const double whole = rint(log2_weight);
      exponent = static_cast<int>(whole);
      fraction = exp2_near_zero(static_cast<float>(log2_weight - whole));
    } else {
      exponent = exponent_of(x);
      fraction = PowerOfTwo<Real>(-exponent).times(x);
    }
    const int64_t rebias = kScoreBias - kExponentBias<double> - exponent;
    return to_bits(exponential(join_words(low, high)) / fraction) +
           (uint64_t(rebias) << kScoreFractionBits);
  }

 private:
  Real top_;
};

// A row's fault after its draws, given that of its values.
JAXFIX_INLINE Fault distinct_fault(Fault of_values, bool has_every_draw) {
  return of_values == Fault::kNone && !has_every_draw ? Fault::kTooFewClasses : of_values;
}

struct ScoredClass {
  uint64_t score;
  uint32_t index;

  JAXFIX_INLINE bool operator<(const ScoredClass& other) const {
    return score < other.score || (score == other.score && index < other.index);
  }
};

}  // namespace jaxfix
