// Cheap estimates of scores, which tell the few classes that can win from the rest.
#pragma once

#include "cuda/distinct/layouts.h"
#include "cuda/rows/tiles.cuh"

namespace jaxfix::cuda {

template <class T, bool kLog>
struct Octaves {
  static constexpr int kFirst = octave_range(sizeof(T) == 8, kLog).first;
  static constexpr int kCount = octave_range(sizeof(T) == 8, kLog).count;
};

// Estimates of a run's scores, in octaves from the first, made with the hardware's logarithm.
template <class T, bool kLog>
class Estimates {
  using Scale = ScaleFor<T, kLog>;
  static constexpr float kError = 1.0f / 32;  // Each has this added, and so is never too low.
  // So many of the lowest and of the highest high words say too little for that. DistinctLayout has
  // room for one class in 2^22 with no estimate.
  static constexpr uint32_t kVagueLowest = 256, kVagueHighest = 640;

 public:
  __device__ __forceinline__ Estimates(const ExponentialScorer<Scale>& scorer, const Stream& stream,
                                       const Run<T, kLog>& run, uint32_t first) {
#pragma unroll
    for (int block = 0; block < kRun / 4; ++block) {
      const Words<uint32_t> highs = stream.block(Purpose::kScoreHigh, first / 4 + block, 0);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        octave_[4 * block + i] = estimate(scorer, run.value[4 * block + i], highs.word[i]);
      }
    }
  }

  // In four pieces, `stride` apart, so that neighbouring threads use different banks.
  __device__ __forceinline__ void store(float4* to, uint32_t stride) const {
#pragma unroll
    for (int i = 0; i < kRun; i += 4)
      to[i / 4 * stride] = {octave_[i], octave_[i + 1], octave_[i + 2], octave_[i + 3]};
  }

  __device__ __forceinline__ Estimates(const float4* stored, uint32_t stride) {
#pragma unroll
    for (int i = 0; i < kRun; i += 4) {
      const float4 piece = stored[i / 4 * stride];
      memcpy(octave_ + i, &piece, sizeof(piece));
    }
  }

  // Counts each class in an octave no lower than its true one. Those with no estimate go to one
  // entry past the last octave, which costs less than a branch.
  __device__ __forceinline__ void add_to(uint32_t* histogram) const {
#pragma unroll
    for (const float octave : octave_) {
      const float rounded = __fadd_rd(fminf(abs(octave), Octaves<T, kLog>::kCount), 0x1p23f);
      atomicAdd(histogram + (to_bits(rounded) - to_bits(0x1p23f)), 1);
    }
  }

  // A bit for each class whose true octave may be `last` or lower.
  __device__ __forceinline__ uint32_t candidates(int last) const {
    uint32_t mask = 0;
#pragma unroll
    for (int i = 0; i < kRun; ++i) mask |= uint32_t{octave_[i] < last + (1 + 2 * kError)} << i;
    return mask;
  }

  // The least `last` for which there are candidates.
  __device__ __forceinline__ uint16_t lowest_octave() const {
    float least = 0xffff;
#pragma unroll
    for (const float octave : octave_) least = fminf(least, octave);
    return static_cast<uint16_t>(fmaxf(least - 3 * kError, 0));
  }

 private:
  __device__ __forceinline__ static float fast_log2(float x) {
    asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }

  // +inf or NaN for a class that has no score, and -inf where the high word says too little.
  __device__ __forceinline__ static float estimate(const ExponentialScorer<Scale>& scorer,
                                                   Wide<T> x, uint32_t high) {
    float log2_weight;
    if constexpr (kLog) {
      log2_weight = static_cast<float>(scorer.depth(x)) * float{kLog2E};
    } else if constexpr (sizeof(T) == 8) {
      const int exponent = exponent_of(x);
      log2_weight =
          exponent + fast_log2(static_cast<float>(PowerOfTwo<double>(-exponent).times(x)));
    } else {
      log2_weight = __log2f(x);
    }
    // E is -ln(1 - u), in units of 2^-32. Where u is so small that the logarithm's error of 2^-22
    // would show, it is u itself. Rounding u costs up to 0.017 octaves, beside the vague words.
    const float u = high;
    const float by_log = fma(fast_log2(fma(u, -0x1p-32f, 1.f)), -0x1p32f * float{kLn2}, -0x1p11f);
    const bool vague = high + kVagueHighest < kVagueLowest + kVagueHighest;
    const float octave = fast_log2(vague ? 0 : fmaxf(by_log, u)) - log2_weight +
                         (kScoreBias - 32 - Octaves<T, kLog>::kFirst + kError);
    // A weight of 0 gives +inf or NaN by itself.
    return kLog && !scorer.has_score(x) ? kInfinity<float> : octave;
  }

  float octave_[kRun];
};

// A thread's share of a row: every `step`-th run from `first`.
template <class T, bool kLog>
class RunShare {
  using Scale = ScaleFor<T, kLog>;
  using OrderedBits = Bits<Wide<T>>;

 public:
  __device__ RunShare(const DistinctCall& call, int64_t row, uint32_t first, uint32_t step)
      : values_(call.view<T>(row)), classes_(call.classes), first_(first), step_(step) {}

  // In the whole row.
  __device__ uint32_t runs() const { return ceil_div(classes_, kRun); }

  // Logits need their top before they can be estimated; weights do not.
  __device__ __forceinline__ OrderedBits ordered_top() const {
    OrderedBits top = 0;
    for (uint32_t i = first_; i < runs(); i += step_) top = max(top, load(i).ordered_top());
    return top;
  }

  // Adds the estimates to a histogram, and notes each run's lowest octave. For weights, it also
  // returns their top.
  __device__ __forceinline__ OrderedBits count(const ExponentialScorer<Scale>& scorer,
                                               const Stream& stream, uint32_t* histogram,
                                               uint16_t* run_octaves) const {
    OrderedBits top = 0;
    for (uint32_t i = first_; i < runs(); i += step_) {
      const Run<T, kLog> run = load(i);
      if constexpr (!kLog) {
        top = max(top, run.ordered_top());
        if (top > Scale::ordered_bits(kLargest<Wide<T>>)) continue;
      }
      const Estimates<T, kLog> estimates(scorer, stream, run, i * kRun);
      estimates.add_to(histogram);
      run_octaves[i] = estimates.lowest_octave();
    }
    return top;
  }

  __device__ __forceinline__ Run<T, kLog> load(uint32_t i) const {
    return Run<T, kLog>::consecutive(values_, classes_, i * kRun);
  }

 private:
  RowView<T> values_;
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

}  // namespace jaxfix::cuda
