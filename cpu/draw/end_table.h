// Every class's end, with a guide into them that makes a search O(1) on average.
#pragma once

#include "core/sampling/masses.h"
#include "cpu/platform/context.h"
#include "cpu/platform/fill.h"
#include "cpu/platform/scratch.h"

namespace jaxfix::cpu {

class EndTable {
 public:
  uint64_t* reserve(int64_t classes) {
    classes_ = classes;
    return ends_.reserve(classes + kWindow);
  }

  // Once the ends are written. The guide has the first class of each bucket of points: about two
  // classes to a bucket, and no more buckets than lookups.
  void write_guide(const Context& context, int64_t lookups) {
    uint64_t* ends = ends_.data();
    const uint64_t total = ends[classes_ - 1];
    std::fill_n(ends + classes_, kWindow, total);
    const int bits = bit_length(std::min(classes_ / 2, lookups) + 1);
    const int shift = shift_ = bit_length(total) - bits;
    const auto buckets_before = [=](int64_t index) {
      return index > 0 ? (ends[index - 1] + (uint64_t{1} << shift) - 1) >> shift : 0;
    };
    uint32_t* guide = guide_.reserve((int64_t{1} << bits) + 1);
    const int64_t buckets = buckets_before(classes_), last = classes_ - 1;
    guide[buckets] = last;
    if (16 * buckets > classes_) {
      return parallel_for(context, classes_, kGrain, [=](int64_t begin, int64_t end) {
        fill_runs(guide, begin, end, buckets_before);
      });
    }
    // With so few buckets, a search for each costs less than a visit to every class.
    parallel_for(context, buckets, kGrain / 16, [=](int64_t begin, int64_t end) {
      for (uint64_t bucket = begin; bucket < uint64_t(end); ++bucket) {
        guide[bucket] = partition_point(int64_t{0}, last,
                                        [=](int64_t i) { return ends[i] <= bucket << shift; });
      }
    });
  }

  // Calls found(i, the class under next_point(i)) for i in [first, last). A search is three steps,
  // each a few searches behind the one before, so that none waits for memory.
  template <class NextPoint, class Found>
  JAXFIX_INLINE void find(int64_t first, int64_t last, NextPoint next_point, Found found) const {
    constexpr uint64_t kLag = 16, kRing = 4 * kLag;
    const uint64_t* ends = ends_.data();
    const uint32_t* guide = guide_.data();
    const int shift = shift_;
    const uint64_t count = last - first, lag = std::min(count, kLag);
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
        __builtin_prefetch(ends + start + kWindow - 1);
      }
      if (const uint64_t i = step - 2 * lag; i < count) {
        const uint64_t point = points[i % kRing];
        const uint32_t start = starts[i % kRing], later = ends_after(point, ends + start);
        found(first + i, JAXFIX_RARELY(later == 0)
                             ? partition_point(start + kWindow, guide[(point >> shift) + 1],
                                               [=](uint32_t index) { return ends[index] <= point; })
                             : start + __builtin_ctz(later));
      }
    }
  }

 private:
  static constexpr int kWindow = 8;

  // A bit for each of kWindow ends that is past the point. None is more than 2^63 from it.
  JAXFIX_INLINE static uint32_t ends_after(uint64_t point, const uint64_t* ends) {
    using Ends = Native<uint64_t>;
    uint32_t later = 0;
    JAXFIX_UNROLL
    for (int i = 0; i < kWindow; i += kLaneCount<Ends>) {
      Ends some;
      memcpy(&some, ends + i, sizeof(some));
      later |= top_bits(point - some) << i;
    }
    return later;
  }

  int64_t classes_ = 0;
  int shift_ = 0;
  Scratch<uint64_t> ends_;
  Scratch<uint32_t> guide_;
};

}  // namespace jaxfix::cpu
