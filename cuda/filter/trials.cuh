// Tests a row's trial draws against top-p in one pass, which nearly always spares it a search for
// its floor. See kTrials in core/sampling/filters.h.
#pragma once

#include "cuda/draw/multinomial.cuh"
#include "cuda/rows/tiles.cuh"

namespace jaxfix::cuda {

// kSmall or 0, in one instruction: the bits of 1.0f, as the high word of a double, are kSmall.
inline constexpr double kSmall = 0x1p-7;
__device__ __forceinline__ double small_if(bool condition) {
  return __hiloint2double(__float_as_int(condition ? 1.0f : 0.0f), 0);
}

// Sums top-p's masses, and those above each trial, for rows with one key.
template <class T>
__global__ void __launch_bounds__(TilePass::kWarps* kWarp)
    weigh_trials(const __grid_constant__ SampleJob job, TilePass pass) {
  using Real = Wide<T>;
  const SampleCall& call = job.call;
  const int64_t row = call.distributions - 1 - pass.row();  // The last rows are still in cache.
  const Settings settings(call, row);
  if (!settings.has_trials(call.classes)) return;
  const RowSummary summary = job.summary(row);
  const T* logits = call.weights_of<T>(row);
  Real tried[kTrials];
#pragma unroll
  for (int i = 0; i < kTrials; ++i) tried[i] = widen(logits[max(job.trials(row)[i], 0)]);
  const NucleusMass<Real> mass(LogitScale<Real>::value(summary.top_rank), settings.temperature);

  // A lane's few masses add exactly as doubles, in half the instructions.
  double sums[kTrials + 1] = {};
  pass.for_each_run<true>(logits, call.classes, [&](int, const Run<T, true>& run) {
#pragma unroll
    for (const Real x : run.value) {
      const double amount = mass.as_double(x);
      sums[kTrials] += amount;
#pragma unroll
      for (int i = 0; i < kTrials; ++i) sums[i] = fma(small_if(x > tried[i]), amount, sums[i]);
    }
  });
  __shared__ uint64_t of_warps[kTrials + 1][TilePass::kWarps];
#pragma unroll
  for (int i = 0; i <= kTrials; ++i) {
    const uint64_t sum =
        warp_sum<54>(static_cast<uint64_t>(i < kTrials ? sums[i] / kSmall : sums[i]));
    if (lane_id() == 0) of_warps[i][warp_id()] = sum;
  }
  __syncthreads();
  if (threadIdx.x > kTrials) return;
  unsigned long long sum = 0;
  for (const uint64_t of_warp : of_warps[threadIdx.x]) sum += of_warp;
  atomicAdd(reinterpret_cast<unsigned long long*>(job.filter(row).sums + threadIdx.x), sum);
}

// The first weighed trial that the filters keep, or -1.
template <class T>
__device__ int kept_trial(const SampleJob& job, int64_t row, const Settings& settings) {
  const RowSummary summary = job.summary(row);
  const int trial = job.trials(row)[lane_id() % kTrials];
  const uint64_t* sums = job.filter(row).sums;
  const bool in_nucleus = sums[lane_id() % kTrials] < settings.top_p_budget(sums[kTrials]);
  if (summary.fault != Fault::kNone) return -1;
  const bool likely_enough =
      settings.min_p == 0 || widen(job.call.weights_of<T>(row)[trial]) >=
                                 settings.min_p_floor(LogitScale<Wide<T>>::value(summary.top_rank));
  const uint32_t kept = __ballot_sync(kAllLanes, in_nucleus && likely_enough);
  return kept ? __shfl_sync(kAllLanes, trial, __ffs(kept) - 1) : -1;
}

}  // namespace jaxfix::cuda
