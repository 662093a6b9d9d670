// A bucket sort of classes by score. Scores are random, so comparisons would mispredict half the
// time, and buckets fill smoothly.
#pragma once

#include <array>
#include <numeric>
#include <vector>

#include "core/sampling/exponential_scores.h"
#include "cpu/distinct/tuning.h"
#include "cpu/platform/context.h"

namespace jaxfix::cpu {

inline void insertion_sort(ScoredClass* scored, int64_t size) {
  for (int64_t i = 1; i < size; ++i) {
    const ScoredClass own = scored[i];
    int64_t at = i;
    for (; at > 0 && own < scored[at - 1]; --at) scored[at] = scored[at - 1];
    scored[at] = own;
  }
}

// Equal ranges of scores, about two for each of `size` classes while that keeps them in cache.
class Buckets {
 public:
  using Counts = std::array<uint32_t, (1 << kMostBucketBits) + 1>;

  Buckets(uint64_t least, uint64_t most, int64_t size)
      : least_(least),
        shift_(max(bit_length(most - least) - min(bit_length(size) + 1, kMostBucketBits), 0)),
        count_(((most - least) >> shift_) + 1) {}

  int64_t count() const { return count_; }

  // Moves the classes to `out` by bucket, and writes each bucket's start and then the size.
  void distribute(const Context& context, const ScoredClass* scored, int64_t size, ScoredClass* out,
                  Counts& starts) const {
    const int64_t parts = min(context.threads, size / kGrain);
    if (parts <= 1) {
      tally(scored, 0, size, starts);
      std::partial_sum(starts.data(), starts.data() + count_ + 1, starts.data());
      return scatter(scored, 0, size, out, starts);
    }
    std::vector<Counts> ends(parts);
    const auto for_each_part = [&](auto body) {
      parallel_for(context, parts, 1, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          body(size * i / parts, size * (i + 1) / parts, ends[i]);
      });
    };
    for_each_part([&](int64_t from, int64_t to, Counts& own) { tally(scored, from, to, own); });
    uint32_t sum = 0;
    for (int64_t bucket = 0; bucket <= count_; ++bucket) {
      starts[bucket] = sum;
      for (Counts& own : ends) own[bucket] = sum += own[bucket];
    }
    for_each_part(
        [&](int64_t from, int64_t to, Counts& own) { scatter(scored, from, to, out, own); });
  }

 private:
  uint64_t of(const ScoredClass& own) const { return (own.score - least_) >> shift_; }

  void tally(const ScoredClass* scored, int64_t from, int64_t to, Counts& counts) const {
    const Buckets own = *this;  // The stores cannot alias a copy.
    std::fill_n(counts.data(), count_ + 1, 0);
    for (int64_t i = from; i < to; ++i) ++counts[own.of(scored[i])];
  }

  void scatter(const ScoredClass* scored, int64_t from, int64_t to, ScoredClass* out,
               Counts& ends) const {
    const Buckets own = *this;
    for (int64_t i = from; i < to; ++i) out[--ends[own.of(scored[i])]] = scored[i];
  }

  uint64_t least_;
  int shift_;
  int64_t count_;
};

// Puts the `wanted` least scores first, in order. `spare` has room for all.
inline void sort_least(const Context& context, ScoredClass* scored, ScoredClass* spare,
                       int64_t size, int64_t wanted) {
  if (size <= kMostInsertionSorted) return insertion_sort(scored, size);
  uint64_t least = ~uint64_t{0}, most = 0;
  for (int64_t i = 0; i < size; ++i) {
    least = min(least, scored[i].score);
    most = max(most, scored[i].score);
  }
  if (least == most) return std::sort(scored, scored + size);
  const Buckets buckets(least, most, size);
  Buckets::Counts starts;
  buckets.distribute(context, scored, size, spare, starts);

  const int64_t needed =
      std::lower_bound(starts.begin(), starts.begin() + buckets.count(), wanted) - starts.begin();
  const int64_t grain = size > kGrain ? 1 : needed;
  parallel_for(context, needed, grain, [&](int64_t begin, int64_t end) {
    std::copy(spare + starts[begin], spare + starts[end], scored + starts[begin]);
    int64_t sorted = starts[begin];  // Neighbouring small buckets are sorted as one.
    for (int64_t bucket = begin; bucket < end; ++bucket) {
      const int64_t start = starts[bucket], count = starts[bucket + 1] - start;
      if (count <= kMostInsertionSorted) continue;
      insertion_sort(scored + sorted, start - sorted);
      sort_least(Context{}, scored + start, spare + start, count, wanted - start);
      sorted = start + count;
    }
    insertion_sort(scored + sorted, starts[end] - sorted);
  });
}

}  // namespace jaxfix::cpu
