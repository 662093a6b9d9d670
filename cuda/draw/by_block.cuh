// A few draws from a long row. Decoding waits for these, and their time is that of one warp's path
// through the code, so a whole block shares each step.
#pragma once

#include "cuda/rows/records.cuh"

namespace jaxfix::cuda {

template <class Real>
struct Drawn {
  uint32_t index;
  Real value;
};

// Draws with each of `words` from a row with no fault, whose records the block holds, scanned. It
// needs kDrawThreads threads for each draw, and syncs. The results are in shared memory.
template <int kDrawThreads, class T, class Scale, int kItemsPerThread, int kDraws>
__device__ __forceinline__ const Drawn<Wide<T>>* draw_by_block(
    Block& block, RowView<T> values, uint32_t classes, float temperature,
    const Cutoff<Wide<T>>& cutoff, const RecordsInRegisters<Scale, kItemsPerThread>& thread_records,
    const uint64_t (&words)[kDraws]) {
  struct PointInTile {
    uint32_t first;
    Wide<T> top;
    uint64_t offset;
    double factor;
  };
  __shared__ PointInTile points[kDraws];
  __shared__ Drawn<Wide<T>> drawn[kDraws];
#pragma unroll
  for (int i = 0; i < kItemsPerThread; ++i) {
    const TileRecord& own = thread_records.tiles[i];
#pragma unroll
    for (int draw = 0; draw < kDraws; ++draw) {
      const uint64_t offset = multiply_high(words[draw], thread_records.row.total) -
                              (thread_records.ends[i] - own.mass);
      if (offset < own.mass) {
        points[draw] = {uint32_t(thread_records.first + i * kWarp) * kTile,
                        Scale::value(own.ordered_top), offset, thread_records.factors[i]};
      }
    }
  }
  block.sync();

  constexpr int kOwn = kTile / kDrawThreads, kDrawWarps = kDrawThreads / kWarp;
  const int draw = min<int>(threadIdx.x / kDrawThreads, kDraws - 1);
  const PointInTile point = points[draw];
  const uint32_t first = point.first + (threadIdx.x - draw * kDrawThreads) * kOwn;
  const uint32_t end = min(classes, point.first + kTile);
  const Scale scale(point.top, temperature);
  Wide<T> x[kOwn];
  uint64_t masses[kOwn], own = 0;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) x[i] = first + i < end ? values[first + i] : Scale::kAbsent;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    own += masses[i] = to_mass(scale.relative(Scale::kLog ? cutoff.apply(x[i], first + i) : x[i]));
  }
  const uint64_t through = group_scan(own);
  const uint64_t* of_warps = block.exchange(__shfl_sync(kAllLanes, through, kWarp - 1));
  const bool earlier = lane_id() >= draw * kDrawWarps && lane_id() < warp_id();
  uint64_t sum = warp_sum<kMassBits + 10>(earlier ? of_warps[lane_id()] : 0) + through - own;
  if (ends_by(sum, point.factor, point.offset) && !ends_by(sum + own, point.factor, point.offset)) {
    Drawn<Wide<T>> found{first, x[0]};
#pragma unroll
    for (int i = 1; i < kOwn; ++i) {
      if (ends_by(sum += masses[i - 1], point.factor, point.offset)) found = {first + i, x[i]};
    }
    drawn[draw] = found;
  }
  block.sync();
  return drawn;
}

}  // namespace jaxfix::cuda
