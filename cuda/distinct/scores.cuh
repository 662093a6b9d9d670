// Exact scores, and their expected places.
#pragma once

#include "cuda/collectives/team.cuh"
#include "cuda/distinct/stages.h"

namespace jaxfix::cuda {

template <class Scale, class T>
__device__ __forceinline__ uint64_t score_of(const Race<Scale>& race, const Stream& stream,
                                             RowView<T> values, uint32_t index) {
  return race.score(race_word(stream, Purpose::kRaceLow, index),
                    race_word(stream, Purpose::kRaceHigh, index), values[index]);
}

inline constexpr int kQuad = 4;

// Of the classes from `first`, a multiple of kQuad, that have a bit in `mask`.
template <class Scale, class T>
__device__ __forceinline__ void score_quad(const Race<Scale>& race, const Stream& stream,
                                           RowView<T> values, uint32_t first, uint32_t mask,
                                           uint64_t (&scores)[kQuad]) {
  Wide<T> x[kQuad];
#pragma unroll
  for (int i = 0; i < kQuad; ++i) x[i] = mask >> i & 1 ? values[first + i] : race.top();
  const Words<uint32_t> lows = stream.block(Purpose::kRaceLow, first / kQuad, 0);
  const Words<uint32_t> highs = stream.block(Purpose::kRaceHigh, first / kQuad, 0);
#pragma unroll
  for (int i = 0; i < kQuad; ++i) scores[i] = race.score(lows.word[i], highs.word[i], x[i]);
}

// Replaces each count with the sum of those before. It does not sync afterwards.
template <class AnyTeam>
__device__ __forceinline__ void counts_to_starts(AnyTeam& team, uint32_t* counts, uint32_t size) {
  team.scan(
      size, [&](uint32_t i) { return counts[i]; },
      [&](uint32_t i, uint32_t before, uint32_t) { counts[i] = before; });
}

// A row's histogram of estimates. Once scanned, it has each octave's start, and then the total.
template <class Range>
struct Forecast {
  uint32_t* octaves;

  // Scans the histogram and returns the octave of the last winner. It syncs.
  __device__ int find_last_octave(Block& team, uint32_t draws) const {
    int last = Range::kCount - 1;
    const uint32_t total = team.scan(
        Range::kCount, [&](int i) { return octaves[i]; },
        [&](int i, uint32_t before, uint32_t count) {
          octaves[i] = before;
          if (before + count >= draws) last = min(last, i);
        });
    if (threadIdx.x == 0) octaves[Range::kCount] = total;
    return static_cast<int>(team.minimum(uint32_t(last)));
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
    const uint64_t start = uint64_t{min(octave[0], format.last_place)} << format.place_shift;
    const uint64_t end = uint64_t{min(octave[1], format.last_place)} << format.place_shift;
    const uint64_t place = start + multiply_high(score << (64 - kScoreFractionBits), end - start);
    return (place & ~format.class_mask) | index;
  }
};

}  // namespace jaxfix::cuda
