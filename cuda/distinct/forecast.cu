// Makes the histogram of a long row's estimates, and finds the octave of its last winner.
#include "cuda/distinct/estimates.cuh"
#include "cuda/distinct/scores.cuh"
#include "cuda/platform/workspace.cuh"

namespace jaxfix::cuda {
namespace {

// Where `slices` blocks split each row.
template <class T, bool kLog>
__device__ __forceinline__ RunShare<T, kLog> sliced_share(const DistinctCall& call,
                                                          uint32_t slices) {
  return {call, blockIdx.x / slices, blockIdx.x % slices * kScoringThreads + threadIdx.x,
          slices * kScoringThreads};
}

// It syncs. CUB's reduction shuffles 64-bit words, where ours has two hardware reductions.
__device__ inline void raise_top(Block& block, DistinctHeader& header, uint64_t ordered_top) {
  ordered_top = block.maximum(ordered_top);
  if (threadIdx.x > 0) return;
  atomicMax(reinterpret_cast<unsigned long long*>(&header.ordered_top), ordered_top);
}

template <class T>
__global__ void __launch_bounds__(kScoringThreads)
    find_top_logit(const __grid_constant__ ForecastRows job, int slices) {
  const auto top = sliced_share<T, true>(job.call, slices).ordered_top();
  Block block;
  raise_top(block, job.header(blockIdx.x / slices), top);
}

template <class T, bool kLog>
__global__ void __launch_bounds__(kScoringThreads)
    count_octaves(const __grid_constant__ ForecastRows job, int slices) {
  using Scale = ScaleFor<T, kLog>;
  using Range = Octaves<T, kLog>;
  __shared__ uint32_t histogram[Range::kCount + 1];
  const int64_t row = blockIdx.x / slices;
  const uint64_t known_top = kLog ? job.header(row).ordered_top : 0;
  if (kLog && fault_of<Scale>(known_top) != Fault::kNone) return;
  const ExponentialScorer<Scale> scorer(known_top);
  const Stream stream = job.call.keys.stream(row);
  for (int i = threadIdx.x; i <= Range::kCount; i += kScoringThreads) histogram[i] = 0;
  __syncthreads();

  uint16_t* run_octaves = job.run_octaves(row);
  const auto top =
      sliced_share<T, kLog>(job.call, slices).count(scorer, stream, histogram, run_octaves);
  Block block;
  if constexpr (kLog) {
    block.sync();
  } else {
    raise_top(block, job.header(row), top);
  }
  for (int i = threadIdx.x; i < Range::kCount; i += kScoringThreads) {
    if (histogram[i] > 0) atomicAdd(job.octaves(row) + i, histogram[i]);
  }
}

template <class Range>
__global__ void __launch_bounds__(kScoringThreads)
    choose_octave(const __grid_constant__ ForecastRows job) {
  Block block;
  const Forecast<Range> forecast{job.octaves(blockIdx.x)};
  const int last = forecast.find_last_octave(block, job.call.draws);
  if (threadIdx.x == 0) job.header(blockIdx.x).last_octave = last;
}

}  // namespace

ForecastRows forecast_ranks(const Context& context, const ForecastPlan& plan,
                            const DistinctJob& job) {
  const ForecastRows rows{job};
  clear(context, plan.clear, job.call.workspace, job.call.distributions, job.layout.cleared);
  dispatch_weighted(job.call, [&](auto element, auto log) {
    using T = decltype(element);
    constexpr bool kLog = decltype(log)::value;
    launch(context, find_top_logit<T>, plan.find_top, rows, plan.slices);
    launch(context, count_octaves<T, kLog>, plan.count, rows, plan.slices);
    launch(context, choose_octave<Octaves<T, kLog>>, plan.choose_octave, rows);
  });
  return rows;
}

}  // namespace jaxfix::cuda
