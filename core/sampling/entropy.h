// A row's entropy is the logarithm of its total, plus its classes' mean depth below the top. Depths
// are summed as masses are: in integers, by tile, and then on the row's scale.
#pragma once

#include "core/sampling/cutoff.h"

namespace jaxfix {

// A class's mass times its octaves below its tile's top. A tile's add up to its depth sum.
template <class Real>
JAXFIX_INLINE uint64_t mass_times_octaves(const LogitScale<Real>& scale, Real x) {
  return to_mass(scale.relative(x) * (scale.depth(x) * kDeepestOctave));
}

// For a row with no fault.
template <class Real>
class RowEntropy {
  using Scale = LogitScale<Real>;

 public:
  // The mean depth is under 32 octaves, so the gain leaves room for the sum.
  JAXFIX_INLINE RowEntropy(const RowSummary& row, float temperature)
      : row_(row),
        scale_(Scale::value(row.ordered_top), temperature),
        gain_(power_of_two<double>(min(58 - bit_length(row.total), 10))),
        is_greedy_(temperature == 0) {}

  // A tile's part in the row's depth sum. Its `mass` is on the row's scale.
  JAXFIX_INLINE uint64_t part(uint64_t ordered_top, uint64_t mass, uint64_t depth_sum) const {
    const Real top = Scale::value(ordered_top);
    const double factor = scale_.factor(top) * power_of_two<double>(-row_.shift);
    return rescale(depth_sum, factor * gain_) +
           rescale(mass, scale_.depth(top) * kDeepestOctave * gain_);
  }

  JAXFIX_INLINE float nats(uint64_t parts) const {
    const double octaves = static_cast<double>(parts) / (gain_ * static_cast<double>(row_.total));
    return is_greedy_ ? 0 : static_cast<float>(log_total(row_) + octaves / kLog2E);
  }

 private:
  RowSummary row_;
  Scale scale_;
  double gain_;
  bool is_greedy_;
};

}  // namespace jaxfix
