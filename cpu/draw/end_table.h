// Every class's end, with a guide into them that makes a search O(1) on average: the guide table of
// Chen and Asau (1974).
#pragma once

#include "cpu/draw/plan.h"
#include "cpu/platform/context.h"
#include "cpu/platform/scratch.h"
#include "cpu/rows/masses.h"

namespace jaxfix::cpu {

struct EndTable {
  const uint64_t* ends;
  const uint32_t* guide;  // The first class of each bucket of points.
  int shift;              // A bucket has 2^shift points.

  // Calls found(i, the class under next_point(i)) for i in [first, last). A search is three steps,
  // each a few searches behind the one before, so that none waits for memory.
  template <class NextPoint, class Found>
  JAXFIX_INLINE void find(int64_t first, int64_t last, NextPoint next_point, Found found) const {
    constexpr uint64_t kRing = 4 * kSearchLag;
    // No store can alias these copies.
    const uint64_t* ends = this->ends;
    const uint32_t* guide = this->guide;
    const int shift = this->shift;
    const uint64_t count = last - first, lag = std::min(count, kSearchLag);
    uint64_t points[kRing];
    uint32_t starts[kRing];
    for (uint64_t step = 0; step < count + 2 * lag; ++step) {
      if (step < count) {
        const uint64_t point = points[step % kRing] = next_point(first + step);
        __builtin_prefetch(guide + (point >> shift));
      }
      if (const uint64_t i = step - lag; i < count) {
        const uint32_t start = starts[i % kRing] = guide[points[i % kRing] >> shift];
        __builtin_prefetch(ends + start);
        __builtin_prefetch(ends + start + kEndWindow - 1);
      }
      if (const uint64_t i = step - 2 * lag; i < count) {
        const uint64_t point = points[i % kRing];
        const uint32_t start = starts[i % kRing], later = ends_after(point, ends + start);
        found(first + i, JAXFIX_RARELY(later == 0)
                             ? partition_point(start + kEndWindow, guide[(point >> shift) + 1],
                                               [=](uint32_t index) { return ends[index] <= point; })
                             : start + __builtin_ctz(later));
      }
    }
  }

 private:
  // A bit for each of kEndWindow ends that is past the point. None is more than 2^63 from it.
  JAXFIX_INLINE static uint32_t ends_after(uint64_t point, const uint64_t* ends) {
    using Ends = Native<uint64_t>;
    uint32_t later = 0;
    JAXFIX_UNROLL
    for (int i = 0; i < kEndWindow; i += kLaneCount<Ends>) {
      Ends some;
      memcpy(&some, ends + i, sizeof(some));
      later |= top_bits(point - some) << i;
    }
    return later;
  }
};

// `ends` must have room for kEndWindow more.
EndTable write_guide(const Context& context, int bits, ClassEnds ends, Scratch<uint32_t>& scratch);

}  // namespace jaxfix::cpu
