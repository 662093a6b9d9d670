// A row's first n classes are what top-k keeps under first ties. Only those are sorted.
#include "cuda/filter/kept_set.cuh"
#include "cuda/filter/stages.h"
#include "cuda/rows/records.cuh"

namespace jaxfix::cuda {

namespace {

// Calls put(slot, class) for each kept class, in no order, and returns their count.
template <class T, class Put>
__device__ __forceinline__ uint32_t gather(const LongRow<T>& row, const Cutoff<Wide<T>>& cutoff,
                                           Put put) {
  __shared__ uint32_t count;
  __syncthreads();
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  row.for_each_tile(keeps_any(row, cutoff, cutoff.floor), [&](int tile, const Run<T, true>& run) {
    uint32_t reaching = 0;
#pragma unroll
    for (int i = 0; i < kRun; ++i) reaching |= run.value[i] >= cutoff.floor ? 1u << i : 0;
#pragma unroll 1
    for (; reaching != 0; reaching &= reaching - 1) {
      const uint32_t index = row.class_at(tile, __ffs(reaching) - 1);
      if (index < row.classes && cutoff.keeps(row.logits[index], index))
        put(atomicAdd(&count, 1), index);
    }
  });
  __syncthreads();
  return count;
}

// Batcher's bitonic network, in the form whose comparisons all point one way, so that any count
// will do. CUB's block sorts fix their size when compiled.
template <class Order>
__device__ __forceinline__ void sort_in_place(uint32_t count, Order order) {
#pragma unroll 1
  for (uint32_t half = 1; half < count; half *= 2) {
#pragma unroll 1
    for (uint32_t step = half; step > 0; step /= 2) {
#pragma unroll 1
      for (uint32_t pair = threadIdx.x, low; (low = 2 * pair - (pair & (step - 1))) < count;
           pair += blockDim.x) {
        const uint32_t high = low ^ (step == half ? 2 * step - 1 : step);
        if (high < count) order(low, high);
      }
      __syncthreads();
    }
  }
}

// A cluster for each row.
template <class T>
__global__ void __launch_bounds__(kMostFilterThreads, 1)
    rank_row(const __grid_constant__ SearchLayout memory, const TileSurvey survey,
             const __grid_constant__ TopLogprobsCall call) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  const int64_t distribution = call.distributions - 1 - cluster_id();
  Settings settings(call, distribution);
  const float temperature = settings.temperature;
  const uint32_t n = call.count;
  Block block;
  LongRow<T> row(call.view<T>(distribution), call.classes, survey_for<Real>(settings, call.classes),
                 survey.records.of(distribution), memory);
  await_earlier_launch();
  RowSummary summary{};
  if (call.filters == 0) {
    summary = sum_records<Scale>(block, settings, row.records, call.classes);
  } else {
    summary.ordered_top = row.ordered_top(block);
    summary.fault = settings.fault<Scale>(summary.ordered_top);
  }
  const bool has_ranks = summary.fault == Fault::kNone && n > 0;
  Cutoff<Real> cutoff;
  if (has_ranks && n < row.classes) {
    settings = {};
    settings.top_k = n, settings.first_ties = true;
    cutoff = find_kept_set(block, row, settings, Scale::value(summary.ordered_top)).cutoff;
  }
  row.group().shrink_to_first_block();
  if (threadIdx.x == 0) call.faults[distribution] = summary.fault;

  // A few classes are ranked in shared memory, by comparing all pairs. More are sorted in the
  // result.
  const bool few = n <= min(memory.capacity, 2 * blockDim.x);
  uint32_t* indices = shared_at<uint32_t>(memory.tiles);
  Real* values = shared_at<Real>(memory.values);
  const int64_t start = distribution * n;
  const auto put = [&](uint32_t slot, uint32_t index) {
    if (few) {
      indices[slot] = index, values[slot] = row.logits[index];
    } else {
      call.tokens.store(start + slot, index);
    }
  };
#pragma unroll 1
  for (uint32_t kept; has_ranks && (kept = gather(row, cutoff, put)) < n;) {
    cutoff = {Scale::kAbsent, find_last_tie(block, row, {Scale::kAbsent, n - kept}, false).index};
  }
  if (has_ranks && !few) {
    sort_in_place(n, [&](uint32_t low, uint32_t high) {
      const uint32_t a = call.tokens.load(start + low), b = call.tokens.load(start + high);
      if (ranks_before(row.logits[b], b, row.logits[a], a))
        call.tokens.store(start + low, b), call.tokens.store(start + high, a);
    });
  }
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < n; i += blockDim.x) {
    const uint32_t index = !has_ranks ? 0 : few ? indices[i] : call.tokens.load(start + i);
    const Real logit = row.logits[index];
    uint32_t rank = has_ranks && few ? 0 : i;
    for (uint32_t other = 0; has_ranks && few && other < n; ++other)
      rank += ranks_before(values[other], indices[other], logit, index);
    store_ranked(call, distribution, rank, index, logit, summary, temperature);
  }
}

}  // namespace

void rank_top_classes(const Context& context, const FilterPlan& plan, const TopLogprobsCall& call,
                      const TileSurvey& survey) {
  dispatch_logits(call, [&](auto element) {
    launch(context, rank_row<decltype(element)>, plan.search, plan.memory, survey, call);
  });
}

}  // namespace jaxfix::cuda
