// A row's first n classes are what top-k keeps under first ties. Only those are sorted.
#include "cuda/filter/kept_set.cuh"
#include "cuda/filter/stages.h"
#include "cuda/rows/records.cuh"

namespace jaxfix::cuda {

namespace {

// Comparing all pairs of so few classes takes less than sorting them. Any list has room for them.
constexpr int kMostRankedByPairs = 64;

// Calls put(slot, class, logit) for each kept class, in no order, and returns their count. With
// `from_list` it looks only in the list, over which `put` may write.
template <class T, class Put>
__device__ __forceinline__ uint32_t gather(const LongRow<T>& row, const Cutoff<Wide<T>>& cutoff,
                                           bool from_list, Put put) {
  __shared__ uint32_t count;
  __syncthreads();
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  const auto offer = [&](uint32_t index, Wide<T> x) {
    if (cutoff.keeps(x, index)) put(atomicAdd(&count, 1), index, x);
  };
  if (from_list) {
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i - threadIdx.x < row.listed; i += blockDim.x) {
      const bool own = i < row.listed;
      const uint32_t index = own ? shared_at<uint32_t>(row.memory.indices)[i] : 0;
      const Wide<T> x = own ? shared_at<Wide<T>>(row.memory.values)[i] : 0;
      __syncthreads();
      if (own) offer(index, x);
    }
  } else {
    row.for_each_tile(keeps_any(row, cutoff, cutoff.floor), [&](int tile, const Run<T, true>& run) {
      uint32_t reaching = 0;
#pragma unroll
      for (int i = 0; i < kRun; ++i) reaching |= run.value[i] >= cutoff.floor ? 1u << i : 0;
#pragma unroll 1
      for (; reaching != 0; reaching &= reaching - 1) {
        const uint32_t index = row.class_at(tile, __ffs(reaching) - 1);
        if (index < row.classes) offer(index, row.logits[index]);
      }
    });
  }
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
      // A warp keeps to its own items, unless this step or the next is longer than it.
      (step > 1 ? step : 2 * half) > kWarp ? __syncthreads() : __syncwarp();
    }
  }
  __syncthreads();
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
  KeptSet<Real> first{};
  if (has_ranks && n < row.classes) {
    settings = {};
    settings.top_k = n, settings.first_ties = true;
    first = find_kept_set(block, row, settings, Scale::value(summary.ordered_top));
  }
  row.group().shrink_to_first_block();
  if (threadIdx.x == 0) call.faults[distribution] = summary.fault;

  // The classes are sorted in shared memory or, if they are too many, in the result.
  const bool few = n <= memory.capacity;
  uint32_t* indices = shared_at<uint32_t>(memory.indices);
  Real* values = shared_at<Real>(memory.values);
  const int64_t start = distribution * n;
  const auto index_at = [&](uint32_t i) -> uint32_t {
    return few ? indices[i] : call.tokens.load(start + i);
  };
  const auto logit_at = [&](uint32_t i) { return few ? values[i] : row.logits[index_at(i)]; };
  const auto put = [&](uint32_t slot, uint32_t index, Real logit) {
    if (few) {
      indices[slot] = index, values[slot] = logit;
    } else {
      call.tokens.store(start + slot, index);
    }
  };
  // The list lacks the classes that have no mass, and the row may have too few finite ones.
  bool from_list = first.listed && row.survey != Survey::kLeaders;
#pragma unroll 1
  for (uint32_t kept; has_ranks && (kept = gather(row, first.cutoff, from_list, put)) < n;
       from_list = false) {
    if (from_list) continue;
    first.cutoff = {Scale::kAbsent,
                    find_last_tie(block, row, {Scale::kAbsent, n - kept}, false).index};
  }
  const bool by_pairs = has_ranks && n <= kMostRankedByPairs;
  sort_in_place(has_ranks && !by_pairs ? n : 0, [&](uint32_t low, uint32_t high) {
    const uint32_t a = index_at(low), b = index_at(high);
    const Real x = logit_at(low), y = logit_at(high);
    if (ranks_before(y, b, x, a)) put(low, b, y), put(high, a, x);
  });
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < n; i += blockDim.x) {
    const uint32_t index = has_ranks ? index_at(i) : 0;
    const Real logit = has_ranks ? logit_at(i) : 0;
    uint32_t rank = by_pairs ? 0 : i;
    for (uint32_t other = 0; by_pairs && other < n; ++other)
      rank += ranks_before(values[other], indices[other], logit, index);
    store_ranked(call, distribution, rank, index, logit, summary, temperature);
  }
}

}  // namespace

Ranking rank_top_classes(const Context& context, const FilterPlan& plan,
                         const TopLogprobsCall& call, const TileSurvey& survey) {
  dispatch_logits(call, [&](auto element) {
    launch(context, rank_row<decltype(element)>, plan.search, plan.memory, survey, call);
  });
  return {call.tokens, call.count};
}

}  // namespace jaxfix::cuda
