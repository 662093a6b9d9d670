// Sorts a race's finishers by distribution. Scores are random, so comparisons would mispredict half
// the time, and buckets fill smoothly.
#pragma once

#include <numeric>

#include "core/race.h"
#include "cpu/context.h"

namespace jaxfix {

inline void insertion_sort(Finisher* finishers, int64_t size) {
  for (int64_t i = 1; i < size; ++i) {
    const Finisher own = finishers[i];
    int64_t at = i;
    for (; at > 0 && own < finishers[at - 1]; --at) finishers[at] = finishers[at - 1];
    finishers[at] = own;
  }
}

// Puts the `wanted` earliest first, in order. `spare` has room for all.
inline void sort_earliest(const Context& context, Finisher* finishers, Finisher* spare,
                          int64_t size, int64_t wanted) {
  constexpr int kFew = 16, kMostBits = 11;
  if (size <= kFew) return insertion_sort(finishers, size);
  uint64_t least = ~uint64_t{0}, most = 0;
  for (int64_t i = 0; i < size; ++i) {
    least = min(least, finishers[i].score);
    most = max(most, finishers[i].score);
  }
  if (least == most) return std::sort(finishers, finishers + size);
  const int bits = min(bit_length(size) + 1, kMostBits);
  const int shift = max(bit_length(most - least) - bits, 0);
  const auto bucket_of = [=](const Finisher& finisher) {
    return (finisher.score - least) >> shift;
  };

  const int64_t buckets = ((most - least) >> shift) + 1;
  uint32_t starts[(1 << kMostBits) + 1];
  std::fill_n(starts, buckets + 1, 0);
  for (int64_t i = 0; i < size; ++i) ++starts[bucket_of(finishers[i])];
  std::partial_sum(starts, starts + buckets + 1, starts);
  for (int64_t i = 0; i < size; ++i) spare[--starts[bucket_of(finishers[i])]] = finishers[i];

  const int64_t needed = std::lower_bound(starts, starts + buckets, wanted) - starts;
  const int64_t grain = size > kGrain ? 1 : needed;
  parallel_for(context, needed, grain, [&](int64_t begin, int64_t end) {
    std::copy(spare + starts[begin], spare + starts[end], finishers + starts[begin]);
    int64_t sorted = starts[begin];  // Neighbouring small buckets are sorted as one.
    for (int64_t bucket = begin; bucket < end; ++bucket) {
      const int64_t start = starts[bucket], count = starts[bucket + 1] - start;
      if (count <= kFew) continue;
      insertion_sort(finishers + sorted, start - sorted);
      sort_earliest(Context{}, finishers + start, spare + start, count, wanted - start);
      sorted = start + count;
    }
    insertion_sort(finishers + sorted, starts[end] - sorted);
  });
}

}  // namespace jaxfix
