// A whole permutation, as core/shuffle/shuffle.h defines it.
#pragma once

#include <numeric>

#include "cpu/shuffle/partition.h"

namespace jaxfix::cpu {

template <class Index>
void shuffle_leaf(const Stream& stream, uint32_t leaf, Index* values, uint32_t size) {
  uint32_t words[kSwapBatch], targets[kSwapBatch];
  for (uint32_t first = 0; first < size; first += kSwapBatch) {
    const uint32_t count = std::min(kSwapBatch, size - first);
    fill_words(stream, Purpose::kSwap, first / 4, leaf, count, words);
    uint32_t doubtful = 0;
    for (uint32_t i = 0; i < count; ++i) {
      targets[i] = first + i + scaled_to(words[i], size - first - i);
      doubtful |= may_be_rejected(words[i], size - first - i);
    }
    for (uint32_t i = 0; doubtful && i < count; ++i) {
      targets[i] = swap_target(stream, leaf, first + i, size, words[i]);
    }
    Index* steps = values + first;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < count; ++i) std::swap(steps[i], values[targets[i]]);
  }
}

// At level 0 the values are 0 to size - 1, and `values` is not yet written.
template <class Index>
void shuffle_segment(const Context& context, const Segment& segment, Index* values) {
  if (segment.level == segment.partitions.levels) {
    if (segment.level == 0) std::iota(values, values + segment.size, 0);
    return shuffle_leaf(segment.stream, segment.id, values, segment.size);
  }
  std::vector<int64_t> starts;
  if (segment.level == 0) {
    starts = partition(context, segment, [](int64_t at) { return static_cast<Index>(at); }, values);
  } else {
    const std::vector<Index> before(values, values + segment.size);
    starts = partition(context, segment, [&](int64_t at) { return before[at]; }, values);
  }
  const int bits = segment.partitions.bits(segment.level);
  parallel_for(context, int64_t{1} << bits, 1, [&](int64_t begin, int64_t end) {
    for (int64_t digit = begin; digit < end; ++digit) {
      const Segment part{segment.stream, segment.partitions, segment.level + 1,
                         segment.id << bits | static_cast<uint32_t>(digit),
                         starts[digit + 1] - starts[digit]};
      shuffle_segment(Context{}, part, values + starts[digit]);
    }
  });
}

template <class Index>
void shuffle_whole(const Context& context, const Stream& stream, int64_t n, Index* out) {
  shuffle_segment(context, {stream, Partitions(n), 0, 0, n}, out);
}

}  // namespace jaxfix::cpu
