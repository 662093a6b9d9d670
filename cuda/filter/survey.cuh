// What the one pass over all the logits records of each tile, beside its top.
#pragma once

#include "core/sampling/filters.h"
#include "cuda/rows/tiles.cuh"

namespace jaxfix::cuda {

// A row with top-k needs no masses. Its records keep one of the structs below in their place.
enum class Survey { kMasses, kLeaders, kBounds };

template <class Real>
JAXFIX_INLINE Survey survey_for(const Settings& settings, int64_t classes) {
  if (!settings.has_top_k(classes) || settings.greedy()) return Survey::kMasses;
  const bool sparse = int64_t{settings.top_k} * kTile <= classes;
  return sparse && sizeof(Real) == 4 ? Survey::kLeaders : Survey::kBounds;
}

// The ranks of two more of a tile's classes. No class but the top and `second` is above `ceiling`,
// so where top-k keeps few, most tiles need not be read again.
struct TileLeaders {
  uint32_t second;
  uint32_t ceiling;
};

// The high words of ranks that at least 4, and at least 16, of a tile's logits reach. The tops
// alone would admit thousands of candidates where the likely tokens crowd into a few tiles.
struct TileBounds {
  uint32_t of_4;
  uint32_t of_16;
};

template <class Real>
inline constexpr int kBitsBelowHighWord = 8 * sizeof(Real) - 32;

// The whole warp calls these. `second` is the largest of the lanes that do not hold the top.
template <class T>
__device__ __forceinline__ TileRecord survey_leaders(const Run<T, true>& run) {
  using Scale = LogitScale<float>;
  float best = run.value[0], next = Scale::kAbsent;
#pragma unroll
  for (int i = 1; i < kRun; ++i) {
    next = fmaxf(next, fminf(best, run.value[i]));
    best = max_or_nan(best, run.value[i]);
  }
  uint32_t own = Scale::rank(best);
  const auto take_largest = [&] {
    const uint32_t largest = group_max(own);
    if (lane_id() == __ffs(__ballot_sync(kAllLanes, own == largest)) - 1) own = 0;
    return largest;
  };
  const uint32_t top = take_largest(), second = take_largest();
  return {bit_cast<uint64_t>(TileLeaders{second, group_max(max(own, Scale::rank(next)))}), top};
}

// The least of n groups' maxima is reached by n logits.
template <class T>
__device__ __forceinline__ TileRecord survey_bounds(const Run<T, true>& run) {
  const auto own = run.top_rank();
  const uint32_t high = own >> kBitsBelowHighWord<Wide<T>>;
  const TileBounds bounds{~group_max(~group_max(high, kWarp / 4)),
                          ~group_max(~group_max(high, kWarp / 16))};
  return {bit_cast<uint64_t>(bounds), group_max(own)};
}

template <class T>
__device__ __forceinline__ TileRecord survey_tile(Survey survey, const Run<T, true>& run,
                                                  const Slope<Wide<T>>& slope) {
  if constexpr (sizeof(Wide<T>) == 4) {
    if (survey == Survey::kLeaders) return survey_leaders(run);
  }
  return survey == Survey::kBounds ? survey_bounds(run) : run.summarize(slope);
}

}  // namespace jaxfix::cuda
