// Orders the winners of a race without sorting a row.
//
// Scores are random, with a density that is smooth within an octave. So a histogram of cheap
// estimates, by octave, both finds the octave of the last winner and predicts where any exact score
// will rank. Candidates are scattered to small buckets by that, and each is ranked within its own.
#pragma once

#include "core/race.h"
#include "cuda/tiles.cuh"
#include "cuda/workspace.cuh"

namespace jaxfix {

static_assert(kRaceRun == kRun);

// The exponents that scores can have.
template <class T, bool kLog>
struct Octaves {
  static constexpr int kFirst = kLog ? 1024 : sizeof(T) == 8 ? 0 : 896;
  static constexpr int kCount = kLog ? 1600 : sizeof(T) == 8 ? kMaxRaceOctaves : 384;
};

// Estimates of a run's scores, in octaves from the first, made with the hardware's logarithm.
template <class T, bool kLog>
class Estimates {
  using Scale = ScaleFor<T, kLog>;
  static constexpr float kError = 1.0f / 32;

 public:
  __device__ __forceinline__ Estimates(const Race<Scale>& race, const Stream& stream,
                                       const Run<T, kLog>& run, uint32_t first) {
#pragma unroll
    for (int block = 0; block < kRun / 4; ++block) {
      const Words<uint32_t> highs = stream.block(Purpose::kRaceHigh, first / 4 + block, 0);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        octave_[4 * block + i] = estimate(race, run.value[4 * block + i], highs.word[i]);
      }
    }
  }

  // Counts each class in an octave no earlier than its true one. Those with no estimate go to one
  // entry past the last octave, which costs less than a branch.
  __device__ __forceinline__ void add_to(uint32_t* histogram) const {
#pragma unroll
    for (const float octave : octave_) {
      const float rounded =
          fminf(abs(octave), Octaves<T, kLog>::kCount) + (kError - 0.5f) + 0x1p23f;
      atomicAdd(histogram + (to_bits(rounded) - to_bits(0x1p23f)), 1);
    }
  }

  // A bit for each class whose true octave may be `last` or earlier.
  __device__ __forceinline__ uint32_t candidates(int last) const {
    uint32_t mask = 0;
#pragma unroll
    for (int i = 0; i < kRun; ++i) mask |= uint32_t{octave_[i] < last + (1 + kError)} << i;
    return mask;
  }

  // The least `last` for which there are candidates.
  __device__ __forceinline__ uint16_t earliest() const {
    float least = 0xffff;
#pragma unroll
    for (const float octave : octave_) least = fminf(least, octave);
    return static_cast<uint16_t>(fmaxf(least - 2 * kError, 0));
  }

 private:
  __device__ __forceinline__ static float fast_log2(float x) {
    asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }

  // +inf for a class that does not run, and -inf where the high word says too little.
  __device__ __forceinline__ static float estimate(const Race<Scale>& race, Wide<T> x,
                                                   uint32_t high) {
    float log2_weight;
    if constexpr (kLog) {
      log2_weight = static_cast<float>(race.depth(x)) * float{kLog2E};
    } else if constexpr (sizeof(T) == 8) {
      const int exponent = exponent_of(x);
      log2_weight =
          exponent + fast_log2(static_cast<float>(PowerOfTwo<double>(-exponent).times(x)));
    } else {
      log2_weight = __log2f(x);
    }
    const bool small = high < 1u << 27;
    const float tail = (small ? high : ~high) * 0x1p-32f;
    const float time = small ? fma(0.5f * tail, tail, tail) : fast_log2(tail) * -float{kLn2};
    const float octave = fast_log2(time) - log2_weight + (kScoreBias - Octaves<T, kLog>::kFirst);
    return !race.runs(x) ? kInfinity<float> : tail < 0x1p-24f ? -kInfinity<float> : octave;
  }

  float octave_[kRun];
};

// One row's candidates, in shared memory or in the workspace.
struct Field {
  uint32_t* octaves;  // A histogram; once scanned, each octave's start, and then the total.
  uint32_t* counts;   // By bucket: a count, then a start, and once all are placed an end.
  uint64_t* scores;
  uint32_t* indices;
  uint32_t capacity;
  uint32_t buckets;
  int first_octave;
  int octave_count;

  // Scans the histogram and returns the octave of the last winner. It syncs.
  __device__ int find_last_octave(Team<>& team, uint32_t draws) const {
    int last = octave_count - 1;
    const uint32_t total = team.scan(
        octave_count, [&](int i) { return octaves[i]; },
        [&](int i, uint32_t before, uint32_t count) {
          octaves[i] = before;
          if (before + count >= draws) last = min(last, i);
        });
    if (threadIdx.x == 0) octaves[octave_count] = total;
    return static_cast<int>(~team.maximum(~uint32_t(last)));
  }

  __device__ int octave_of(uint64_t score) const {
    return static_cast<int>(score >> kScoreFractionBits) - first_octave;
  }

  // Monotone in the score, which is all that the result depends on.
  __device__ uint32_t bucket_of(uint64_t score) const {
    const uint32_t* octave = octaves + octave_of(score);
    const uint32_t fraction = static_cast<uint32_t>(score >> (kScoreFractionBits - 32));
    const uint32_t place = octave[0] + __umulhi(fraction, octave[1] - octave[0]);
    return min(place / kRaceBucketLoad, buckets - 1);
  }

  __device__ void count(uint64_t score) const { atomicAdd(counts + bucket_of(score), 1); }

  template <class AnyTeam>
  __device__ void scan_counts(AnyTeam& team) const {
    team.scan(
        buckets, [&](uint32_t i) { return counts[i]; },
        [&](uint32_t i, uint32_t before, uint32_t) { counts[i] = before; });
  }

  __device__ void place(uint64_t score, uint32_t index) const {
    const uint32_t at = atomicAdd(counts + bucket_of(score), 1);
    if (at < capacity) scores[at] = score, indices[at] = index;
  }

  __device__ uint32_t placed() const { return min(counts[buckets - 1], capacity); }

  // Writes candidate `at` to its place in the row, if it is among the winners.
  __device__ void write_if_drawn(const RaceCall& call, int64_t row, uint32_t at) const {
    const Finisher own{scores[at], indices[at]};
    const uint32_t bucket = bucket_of(own.score);
    const uint32_t begin = bucket > 0 ? counts[bucket - 1] : 0, end = min(counts[bucket], capacity);
    if (begin >= call.draws) return;
    uint32_t rank = begin;
    for (uint32_t i = begin; i < end; ++i) rank += Finisher{scores[i], indices[i]} < own;
    if (rank < call.draws) call.out.store(row * call.draws + rank, own.index);
  }
};

// After `drawn` winners come any trailing logits, then -1. The whole block calls this.
template <class T, bool kLog>
__device__ void finish_row(Team<>& team, const RaceCall& call, int64_t row, uint64_t top_rank,
                           int64_t drawn) {
  using Scale = ScaleFor<T, kLog>;
  Fault fault = fault_of<Scale>(top_rank);
  if (kLog && fault == Fault::kNone) {
    const Race<Scale> race(top_rank);
    const int64_t step = kRun * blockDim.x;
    for (int64_t first = 0; first < call.classes && drawn < call.draws; first += step) {
      const T* values = call.weights_of<T>(row) + first;
      drawn += team.scan(
          min(step, call.classes - first),
          [&](uint32_t i) { return uint32_t{race.trails(widen(values[i]))}; },
          [&](uint32_t i, uint32_t before, uint32_t trails) {
            const int64_t rank = drawn + before;
            if (trails && rank < call.draws) call.out.store(row * call.draws + rank, first + i);
          });
    }
  }
  if (fault == Fault::kNone && drawn < call.draws) fault = Fault::kTooFewClasses;
  for (int64_t i = drawn + threadIdx.x; i < call.draws; i += blockDim.x) {
    call.out.store(row * call.draws + i, -1);
  }
  if (threadIdx.x == 0) call.faults[row] = fault;
}

}  // namespace jaxfix
