// Every class's end, with a guide into them that makes a search O(1) on average
// (the guide table of Chen and Asau, 1974).
#pragma once

#include "cuda/rows/stages.h"

namespace jaxfix::cuda {

class EndTable {
 public:
  __device__ __forceinline__ EndTable(const GuidedEnds& table, int64_t distribution)
      : ends_(table.ends.of(distribution)),
        guide_(table.guide.of(distribution)),
        buckets_(1u << table.bits),
        total_(ends_[table.classes - 1]),
        shift_(max(bit_length(total_) - table.bits, 0)) {}

  __device__ __forceinline__ uint64_t total() const { return total_; }

  // The guide is filled by class. Edge e is the first point of bucket e; the class under it is
  // first in that bucket and last in the one before. The last class with any mass closes the last
  // bucket.
  struct Edges {
    uint32_t begin;
    uint32_t end;
  };

  __device__ __forceinline__ Edges edges_under(uint32_t index) const {
    const uint64_t start = index > 0 ? ends_[index - 1] : 0, end = ends_[index];
    const auto edges_below = [&](uint64_t point) {
      return point == 0 ? 0 : static_cast<uint32_t>((point - 1) >> shift_) + 1 + (point == total_);
    };
    return {edges_below(start), edges_below(end)};
  }

  __device__ __forceinline__ void set_edge(uint32_t edge, uint32_t index) const {
    if (edge < buckets_) guide_[edge].first = index;
    if (edge > 0) guide_[edge - 1].last = index;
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
      const GuideBucket bucket = guide_[points[i] >> shift_];
      found[i] = bucket.first;
      last[i] = bucket.last;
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
  const uint64_t* ends_;
  GuideBucket* guide_;
  uint32_t buckets_;
  uint64_t total_;
  int shift_;
};

}  // namespace jaxfix::cuda
