// Exact scores, and their expected ranks.
#pragma once

#include "cuda/collectives/thread_group.cuh"
#include "cuda/distinct/stages.h"

namespace jaxfix::cuda {

template <class Scale, class T>
__device__ __forceinline__ uint64_t score_of(const ExponentialScorer<Scale>& scorer,
                                             const Stream& stream, RowView<T> values,
                                             uint32_t index) {
  return scorer.score(score_word(stream, Purpose::kScoreLow, index),
                      score_word(stream, Purpose::kScoreHigh, index), values[index]);
}

inline constexpr int kQuad = 4;

// Of the classes from `first`, a multiple of kQuad, that have a bit in `mask`.
template <class Scale, class T>
__device__ __forceinline__ void score_quad(const ExponentialScorer<Scale>& scorer,
                                           const Stream& stream, RowView<T> values, uint32_t first,
                                           uint32_t mask, uint64_t (&scores)[kQuad]) {
  Wide<T> x[kQuad];
#pragma unroll
  for (int i = 0; i < kQuad; ++i) x[i] = mask >> i & 1 ? values[first + i] : scorer.top();
  const Words<uint32_t> lows = stream.block(Purpose::kScoreLow, first / kQuad, 0);
  const Words<uint32_t> highs = stream.block(Purpose::kScoreHigh, first / kQuad, 0);
#pragma unroll
  for (int i = 0; i < kQuad; ++i) scores[i] = scorer.score(lows.word[i], highs.word[i], x[i]);
}

// Replaces each count with the sum of those before. It does not sync afterwards.
template <class Group>
__device__ __forceinline__ void counts_to_starts(Group& group, uint32_t* counts, uint32_t size) {
  group.scan(
      size, [&](uint32_t i) { return counts[i]; },
      [&](uint32_t i, uint32_t before, uint32_t) { counts[i] = before; });
}

// A row's histogram of estimates. Once scanned, it has each octave's start, and then the total.
template <class Range>
struct Forecast {
  uint32_t* octaves;

  // Scans the histogram and returns the octave of the last winner. It syncs.
  __device__ int find_last_octave(Block& block, uint32_t draws) const {
    int last = Range::kCount - 1;
    const uint32_t total = block.scan(
        Range::kCount, [&](int i) { return octaves[i]; },
        [&](int i, uint32_t before, uint32_t count) {
          octaves[i] = before;
          if (before + count >= draws) last = min(last, i);
        });
    if (threadIdx.x == 0) octaves[Range::kCount] = total;
    return static_cast<int>(block.minimum(uint32_t(last)));
  }

  // At most the number of classes that compete.
  __device__ uint32_t total() const { return octaves[Range::kCount]; }

  __device__ bool has_any_after(int octave) const { return octaves[octave + 1] < total(); }

  __device__ static int octave_of(uint64_t score) {
    return static_cast<int>(score >> kScoreFractionBits) - Range::kFirst;
  }

  // Monotone in the score, which is all that the result depends on.
  __device__ uint64_t entry(const EntryFormat& format, uint64_t score, uint32_t index) const {
    const uint32_t* octave = octaves + octave_of(score);
    const uint64_t start = uint64_t{min(octave[0], format.last_rank)} << format.rank_shift;
    const uint64_t end = uint64_t{min(octave[1], format.last_rank)} << format.rank_shift;
    const uint64_t rank = start + multiply_high(score << (64 - kScoreFractionBits), end - start);
    return (rank & ~format.class_mask) | index;
  }
};

}  // namespace jaxfix::cuda
