// What the routes of multinomial_distinct.cu have in common.
//
// Scores are random, with a density that is smooth within an octave. So a histogram of cheap
// estimates, by octave, both finds the octave of the last winner and forecasts where any exact
// score will rank. Only the candidates, up to that octave, are scored exactly.
#pragma once

#include "core/ops/multinomial_distinct.h"
#include "cuda/platform/workspace.cuh"
#include "cuda/rows/tiles.cuh"

namespace jaxfix::cuda {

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
  // Of no classes.
  __device__ __forceinline__ Estimates() {
#pragma unroll
    for (float& octave : octave_) octave = kInfinity<float>;
  }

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

// A thread's share of a row: every `step`-th run from `first`.
template <class T, bool kLog>
class RunShare {
  using Scale = ScaleFor<T, kLog>;
  using Rank = Bits<Wide<T>>;

 public:
  __device__ RunShare(const RaceCall& call, int64_t row, uint32_t first, uint32_t step)
      : values_(call.weights_of<T>(row)), classes_(call.classes), first_(first), step_(step) {}

  // In the whole row.
  __device__ uint32_t runs() const { return ceil_div(classes_, kRun); }

  // Logits need their top before they can be estimated; weights do not.
  __device__ __forceinline__ Rank top_rank() const {
    Rank top = 0;
    for (uint32_t i = first_; i < runs(); i += step_) top = max(top, load(i).top_rank());
    return top;
  }

  // Adds the estimates to a histogram, and notes each run's earliest. Returns the top of weights.
  __device__ __forceinline__ Rank count(const Race<Scale>& race, const Stream& stream,
                                        uint32_t* histogram, uint16_t* run_octaves) const {
    Rank top = 0;
    for (uint32_t i = first_; i < runs(); i += step_) {
      const Run<T, kLog> run = load(i);
      if constexpr (!kLog) {
        top = max(top, run.top_rank());
        if (top > Scale::rank(kLargest<Wide<T>>)) continue;
      }
      const Estimates<T, kLog> estimates(race, stream, run, i * kRun);
      estimates.add_to(histogram);
      run_octaves[i] = estimates.earliest();
    }
    return top;
  }

 private:
  __device__ __forceinline__ Run<T, kLog> load(uint32_t i) const {
    return Run<T, kLog>::consecutive(values_, classes_, i * kRun);
  }

  const T* values_;
  int64_t classes_;
  uint32_t first_, step_;
};

// Lists the runs that have a candidate, so that whole warps go back to them, and returns how many.
// `count` is shared, and starts at 0. It syncs.
__device__ __forceinline__ uint32_t pick_runs(const uint16_t* run_octaves, uint32_t runs, int last,
                                              uint16_t* picked, uint32_t& count) {
  constexpr int kAtOnce = 4;  // Loads in flight.
  for (uint32_t first = threadIdx.x; first < runs; first += kAtOnce * blockDim.x) {
    int octaves[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const uint32_t run = first + i * blockDim.x;
      octaves[i] = run < runs ? run_octaves[run] : last + 1;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (octaves[i] <= last) picked[atomicAdd(&count, 1)] = first + i * blockDim.x;
    }
  }
  __syncthreads();
  return count;
}

template <class Scale, class T>
__device__ __forceinline__ uint64_t score_of(const Race<Scale>& race, const Stream& stream,
                                             const T* values, uint32_t index) {
  return race.score(race_word(stream, Purpose::kRaceLow, index),
                    race_word(stream, Purpose::kRaceHigh, index), widen(values[index]));
}

inline constexpr int kQuad = 4;

// Of the classes from `first`, a multiple of kQuad, that have a bit in `mask`.
template <class Scale, class T>
__device__ __forceinline__ void score_quad(const Race<Scale>& race, const Stream& stream,
                                           const T* values, uint32_t first, uint32_t mask,
                                           uint64_t (&scores)[kQuad]) {
  Wide<T> x[kQuad];
#pragma unroll
  for (int i = 0; i < kQuad; ++i) x[i] = mask >> i & 1 ? widen(values[first + i]) : race.top();
  const Words<uint32_t> lows = stream.block(Purpose::kRaceLow, first / kQuad, 0);
  const Words<uint32_t> highs = stream.block(Purpose::kRaceHigh, first / kQuad, 0);
#pragma unroll
  for (int i = 0; i < kQuad; ++i) scores[i] = race.score(lows.word[i], highs.word[i], x[i]);
}

// A candidate in one word: its expected rank, with as much of a fraction as fits, and then its
// class. Entries are in the order of their scores, unless they tie in all but the class.
struct EntryFormat {
  uint32_t last_rank;
  int rank_shift;
  uint64_t class_mask;

  EntryFormat(int64_t classes, uint32_t capacity)
      : last_rank(capacity - 1),
        rank_shift(64 - bit_length(capacity)),
        // A rigged build keeps as little of the fraction as the longest rows do.
        class_mask((uint64_t{1} << (kRigged ? rank_shift - 2 : bit_length(classes))) - 1) {}

  __device__ uint32_t expected_rank(uint64_t entry) const { return entry >> rank_shift; }
  __device__ uint32_t class_of(uint64_t entry) const { return entry & class_mask; }
};

struct RaceJob {
  RaceLayout layout;
  EntryFormat format;
  RaceCall call;

  explicit RaceJob(const RaceCall& call)
      : layout(call.classes, call.draws), format(call.classes, layout.capacity), call(call) {}

  template <class T>
  __device__ T* at(int64_t row, int64_t offset) const {
    return call.workspace.at<T>(row, offset);
  }

  __device__ RaceHeader& header(int64_t row) const { return *at<RaceHeader>(row, layout.header); }
  __device__ uint32_t listed(int64_t row) const { return min(header(row).listed, layout.capacity); }
};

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
  __device__ int find_last_octave(Team<>& team, uint32_t draws) const {
    int last = Range::kCount - 1;
    const uint32_t total = team.scan(
        Range::kCount, [&](int i) { return octaves[i]; },
        [&](int i, uint32_t before, uint32_t count) {
          octaves[i] = before;
          if (before + count >= draws) last = min(last, i);
        });
    if (threadIdx.x == 0) octaves[Range::kCount] = total;
    return static_cast<int>(~team.maximum(~uint32_t(last)));
  }

  // At most the number of classes that run.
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

// Writes the trailing logits among classes [begin, end) from draw `drawn` on, and returns the draw
// after them, or any past the last. The whole block calls this.
template <class T>
__device__ int64_t write_trailing(Team<>& team, const RaceCall& call, int64_t row,
                                  uint64_t top_rank, int64_t begin, int64_t end, int64_t drawn) {
  const Race<ScaleFor<T, true>> race(top_rank);
  const int64_t step = kRun * blockDim.x;
  for (int64_t first = begin; first < end && drawn < call.draws; first += step) {
    const T* values = call.weights_of<T>(row) + first;
    drawn += team.scan(
        min(step, end - first), [&](uint32_t i) { return uint32_t{race.trails(widen(values[i]))}; },
        [&](uint32_t i, uint32_t before, uint32_t trails) {
          const int64_t rank = drawn + before;
          if (trails && rank < call.draws) call.out.store(row * call.draws + rank, first + i);
        });
  }
  return drawn;
}

// Marks the draws from `drawn` on as invalid, and writes the fault. `blocks` share the work.
__device__ inline void close_row(const RaceCall& call, int64_t row, Fault fault, int64_t drawn,
                                 int64_t block = 0, int64_t blocks = 1) {
  const int64_t thread = block * blockDim.x + threadIdx.x;
#pragma unroll 1
  for (int64_t i = drawn + thread; i < call.draws; i += blocks * blockDim.x) {
    call.out.store(row * call.draws + i, -1);
  }
  if (thread > 0) return;
  call.faults[row] = race_fault(fault, drawn >= call.draws);
}

}  // namespace jaxfix::cuda
