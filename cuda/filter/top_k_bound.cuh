// A lower bound on top-k's floor, from the survey alone.
#pragma once

#include "cuda/filter/long_row.cuh"

namespace jaxfix::cuda {

// A row with top-k needs no masses from the survey. Its records keep this in their place.
JAXFIX_INLINE bool is_surveyed_for_bounds(const Settings& settings, int64_t classes) {
  return settings.has_top_k(classes) && !settings.greedy();
}

// The high words of ranks that at least 4, and at least 16, of a tile's logits reach. The tops
// alone would admit thousands of candidates where the likely tokens crowd into a few tiles.
struct TileBounds {
  uint32_t of_4;
  uint32_t of_16;
};

template <class Real>
inline constexpr int kBitsBelowHighWord = 8 * sizeof(Real) - 32;

// The least of n groups' maxima is reached by n logits. The whole warp calls this.
template <class T>
__device__ __forceinline__ TileRecord survey_bounds(const Run<T, true>& run) {
  const auto own = run.top_rank();
  const uint32_t high = own >> kBitsBelowHighWord<Wide<T>>;
  const TileBounds bounds{~group_max(~group_max(high, kWarp / 4)),
                          ~group_max(~group_max(high, kWarp / 16))};
  return {bit_cast<uint64_t>(bounds), group_max(own)};
}

// At least k logits reach this, unless it is the lowest finite value. The whole block calls it.
template <class T>
__device__ __forceinline__ Wide<T> top_k_bound(Block& block, const LongRow<T>& row, Wide<T> top,
                                               uint32_t k) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  // 32 bins to each of 32 octaves of the distance from the top, so that the logits' scale is no
  // matter.
  const auto bin_of = [&](Bits<Real> rank) {
    const int distance =
        to_bits(static_cast<float>(top - Scale::value(rank))) >> (kFractionBits<float> - 5);
    return min(max(distance - ((kExponentBias<float> - 20) << 5), 0),
               kBinsPerThread * kFilterThreads - 1);
  };
  // Calls visit(a finite logit's rank, how many more logits reach it).
  const auto for_each_bound = [&](auto visit) {
    row.for_each_record([&](int tile) {
      const TileRecord record = row.records[tile];
      const auto bounds = bit_cast<TileBounds>(record.mass);
      const auto visit_finite = [&](Bits<Real> rank, uint32_t more) {
        if (rank > Scale::rank(Scale::kAbsent)) visit(rank, more);
      };
      visit_finite(record.top_rank, 1);
      visit_finite(Bits<Real>{bounds.of_4} << kBitsBelowHighWord<Real>, 4 - 1);
      visit_finite(Bits<Real>{bounds.of_16} << kBitsBelowHighWord<Real>, 16 - 4);
    });
  };
  const Histogram histogram(shared_at<uint64_t>(row.memory.bins));
  for_each_bound([&](Bits<Real> rank, uint32_t more) { histogram.add_count(bin_of(rank), more); });
  const int bin = histogram.find(block, k);
  if (bin == Histogram::size()) return -kLargest<Real>;
  Bits<Real> least = Scale::rank(top);
  for_each_bound([&](Bits<Real> rank, uint32_t) {
    if (bin_of(rank) <= bin) least = min(least, rank);
  });
  return Scale::value(block.minimum(least));
}

}  // namespace jaxfix::cuda
