// What the one pass over all the logits records of each tile, beside its top.
#pragma once

#include <cstddef>

#include "core/sampling/filters.h"
#include "cuda/rows/tiles.cuh"

namespace jaxfix::cuda {

// A row with top-k needs no masses. Each of its records is one of the structs below instead,
// which have a TileRecord's size and its top.
enum class Survey { kMasses, kLeaders, kBounds };

template <class Real>
JAXFIX_INLINE Survey survey_for(const Settings& settings, int64_t classes) {
  if (!settings.has_top_k(classes) || settings.greedy()) return Survey::kMasses;
  const bool sparse = int64_t{settings.top_k} * kTile <= classes;
  return sparse && sizeof(Real) == 4 ? Survey::kLeaders : Survey::kBounds;
}

// The ordered bits of two more of a tile's classes. No class but the top and `second` is above
// `ceiling`, so where top-k keeps few, most tiles need not be read again.
struct alignas(TileRecord) TileLeaders {
  uint32_t second;
  uint32_t ceiling;
  uint64_t ordered_top;
};

// The high words of ordered bits that at least 4, and at least 16, of a tile's logits reach. The
// tops alone would admit thousands of candidates where the likely tokens crowd into a few tiles.
struct alignas(TileRecord) TileBounds {
  uint32_t of_4;
  uint32_t of_16;
  uint64_t ordered_top;
};

static_assert(offsetof(TileLeaders, ordered_top) == offsetof(TileRecord, ordered_top));
static_assert(offsetof(TileBounds, ordered_top) == offsetof(TileRecord, ordered_top));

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
  uint32_t own = Scale::ordered_bits(best);
  const auto take_largest = [&] {
    const uint32_t largest = group_max(own);
    if (lane_id() == __ffs(__ballot_sync(kAllLanes, own == largest)) - 1) own = 0;
    return largest;
  };
  const uint32_t top = take_largest(), second = take_largest();
  const uint32_t ceiling = group_max(max(own, Scale::ordered_bits(next)));
  return bit_cast<TileRecord>(TileLeaders{second, ceiling, top});
}

// The least of n groups' maxima is reached by n logits.
template <class T>
__device__ __forceinline__ TileRecord survey_bounds(const Run<T, true>& run) {
  const auto own = run.ordered_top();
  const uint32_t high = own >> kBitsBelowHighWord<Wide<T>>;
  const uint32_t of_4 = ~group_max(~group_max(high, kWarp / 4));
  const uint32_t of_16 = ~group_max(~group_max(high, kWarp / 16));
  return bit_cast<TileRecord>(TileBounds{of_4, of_16, group_max(own)});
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
