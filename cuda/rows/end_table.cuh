// Every class's end, with a guide into them that makes a search O(1) on average
// (the guide table of Chen and Asau, 1974).
#pragma once

#include "cuda/collectives/warp.cuh"
#include "cuda/rows/stages.h"

namespace jaxfix::cuda {

class EndTable {
 public:
  __device__ __forceinline__ EndTable(const GuidedEnds& table, int64_t distribution)
      : ends_(table.ends.of(distribution)),
        guide_(table.guide.of(distribution)),
        total_(table.summaries.of(distribution)->total),
        shift_(max(bit_length(total_) - 32, 0)),
        scale_(scale_for(table.edges - 1, total_ >> shift_)) {}

  // Points fall into equal buckets. Edge e names the first class that reaches bucket e, so a point
  // draws a class between its bucket's two edges. The last class with any mass closes the guide.
  //
  // The whole warp calls this, with a class to a lane. It shares the work of a heavy one.
  __device__ __forceinline__ void set_edges(uint32_t index, uint64_t start, uint64_t end) const {
    constexpr uint32_t kFewEdges = 16;
    const auto edges_below = [&](uint64_t point) {
      return point == 0 ? 0 : bucket_of(point - 1) + 1 + (point == total_);
    };
    const uint32_t first = edges_below(start), last = edges_below(end);
    const bool heavy = last - first > kFewEdges;
#pragma unroll 1
    for (uint32_t edge = first; !heavy && edge < last; ++edge) guide_[edge] = index;
#pragma unroll 1
    for (uint32_t lanes = __ballot_sync(kAllLanes, heavy); lanes != 0; lanes &= lanes - 1) {
      const auto its = [&](uint32_t own) { return __shfl_sync(kAllLanes, own, __ffs(lanes) - 1); };
      const uint32_t its_index = its(index), its_last = its(last);
#pragma unroll 4
      for (uint32_t edge = its(first) + lane_id(); edge < its_last; edge += kWarp)
        guide_[edge] = its_index;
    }
  }

  // Searches for several points in step, so that their cache misses overlap. Scattered loads are
  // what a search costs, so each fetches two ends, and splits the range three ways.
  template <int kCount>
  __device__ __forceinline__ void find(const uint64_t (&points)[kCount],
                                       uint32_t (&found)[kCount]) const {
    uint32_t last[kCount];
    bool open = false;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const uint32_t* edges = guide_ + bucket_of(points[i]);
      found[i] = __ldg(edges);
      last[i] = __ldg(edges + 1);
      open |= found[i] < last[i];
    }
    while (open) {
      const auto middle_pair = [&](int i) { return (found[i] + last[i] - 1) / 4; };
      ulonglong2 pairs[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        pairs[i] = found[i] < last[i]
                       ? __ldg(reinterpret_cast<const ulonglong2*>(ends_) + middle_pair(i))
                       : ulonglong2{};
      }
      open = false;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (found[i] == last[i]) continue;
        const uint32_t passed = (pairs[i].x <= points[i]) + (pairs[i].y <= points[i]);
        const uint32_t at = 2 * middle_pair(i) + passed;
        if (passed > 0) found[i] = at;
        if (passed < 2) last[i] = at;
        open |= found[i] < last[i];
      }
    }
  }

 private:
  // Rounded down, so that no point gets past the last bucket.
  __device__ __forceinline__ static uint32_t scale_for(uint32_t buckets, uint64_t total) {
    return __fdiv_rd(__uint2float_rd(buckets) * 0x1p32f, __ull2float_ru(total + 1));
  }

  __device__ __forceinline__ uint32_t bucket_of(uint64_t point) const {
    return __umulhi(static_cast<uint32_t>(point >> shift_), scale_);
  }

  const uint64_t* ends_;
  uint32_t* guide_;
  uint64_t total_;  // At least 2^41, in a row with no fault.
  int shift_;
  uint32_t scale_;
};

}  // namespace jaxfix::cuda
