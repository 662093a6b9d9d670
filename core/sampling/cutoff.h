// A row's kept set, which every decoding op finds in the same way, and its log-probabilities.
#pragma once

#include "core/sampling/masses.h"

namespace jaxfix {

inline constexpr uint32_t kEveryTie = INT32_MAX;

// Keeps the classes above `floor`, and those at it up to index `last`. The first maximum is always
// among them, so a tile that keeps any class keeps its top.
template <class Real>
struct Cutoff {
  Real floor = -kInfinity<Real>;
  uint32_t last = kEveryTie;

  JAXFIX_INLINE bool keeps(Real x, uint32_t index) const {
    return (x > floor) | ((x == floor) & (index <= last));
  }

  // What is cut counts as absent.
  JAXFIX_INLINE Real apply(Real x, uint32_t index) const {
    return keeps(x, index) ? x : -kInfinity<Real>;
  }

  // With a further filter that keeps ties together.
  JAXFIX_INLINE Cutoff at_least(Real least) const { return least > floor ? Cutoff{least} : *this; }

  template <class Other>
  JAXFIX_INLINE Cutoff<Other> as() const {
    return {static_cast<Other>(floor), last};
  }
};

// How many ties at a filter's floor it keeps when it ranks them by index. The larger classes have
// spent `above` of its budget, and a tie spends `each`.
JAXFIX_INLINE uint32_t ties_within(uint64_t budget, uint64_t above, uint64_t each) {
  return static_cast<uint32_t>((budget - above - 1) / each + 1);
}

// ln of the sum of exp((x - top) / temperature) over the classes that `row` sums.
JAXFIX_INLINE double log_total(const RowSummary& row) {
  return natural_log(static_cast<double>(row.total) * power_of_two<double>(row.shift - kMassBits));
}

// Of a finite logit that is kept.
JAXFIX_INLINE float log_probability(double logit, double top, double log_total, float temperature) {
  if (temperature == 0) return 0;
  return static_cast<float>((0.5 * logit - 0.5 * top) / temperature * 2 - log_total);
}

template <class Real>
JAXFIX_COLD float log_probability(Real logit, RowSummary row, float temperature) {
  return log_probability(logit, LogitScale<Real>::value(row.ordered_top), log_total(row),
                         temperature);
}

// For one distribution: what the stage that finds its kept set leaves.
struct KeptLayout : Layout {
  int64_t cutoff = reserve<Cutoff<double>>(1);
  int64_t summary = reserve<RowSummary>(1);
  int64_t records;

  explicit KeptLayout(int64_t classes) : records(reserve<TileRecord>(ceil_div(classes, kTile))) {}
};

}  // namespace jaxfix
