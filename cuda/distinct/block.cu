// A top-k by score that one block takes from start to end, in its shared memory.
#include "cuda/distinct/bucket_sort.cuh"
#include "cuda/distinct/estimates.cuh"
#include "cuda/distinct/unfilled.cuh"

namespace jaxfix::cuda {
namespace {

template <class T>
constexpr int kMostBlockRouteThreads = most_block_route_threads(sizeof(T) == 8);

// The candidates' classes are listed first, so that whole warps compute exact scores.
__device__ __forceinline__ void list_classes(uint32_t mask, uint32_t first, uint32_t capacity,
                                             uint32_t* listed, uint16_t* classes) {
  uint32_t slot = mask ? atomicAdd(listed, __popc(mask)) : 0;
  for (; mask; mask &= mask - 1, ++slot) {
    if (slot < capacity) classes[slot] = first + __ffs(mask) - 1;
  }
}

// A block for each row. A thread takes every blockDim-th run.
template <class T, bool kLog>
__global__ void __launch_bounds__(kMostBlockRouteThreads<T>)
    draw_distinct_row(const __grid_constant__ DistinctJob job, const BlockRouteLayout layout) {
  using Scale = ScaleFor<T, kLog>;
  const DistinctCall& call = job.call;
  const int64_t row = blockIdx.x;
  const RowView<T> values = call.view<T>(row);
  const RunShare<T, kLog> share(call, row, threadIdx.x, blockDim.x);
  const uint32_t runs = share.runs();
  for (uint32_t i = threadIdx.x; i < runs; i += blockDim.x) prefetch(values.stored + i * kRun);
  const Stream stream = call.keys.stream(row);
  for (int i = threadIdx.x; i < layout.cleared / 16; i += blockDim.x) shared_at<uint4>(0)[i] = {};
  Block block;
  const uint64_t ordered_top = block.maximum(share.ordered_top());
  const Fault fault = fault_of<Scale>(ordered_top);
  if (fault != Fault::kNone) return close_row(call, row, fault, 0);

  const ExponentialScorer<Scale> scorer(ordered_top);
  const Forecast<Octaves<T, kLog>> forecast{shared_at<uint32_t>(layout.octaves)};
  float4* stored = shared_at<float4>(layout.entries);
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < runs; i += blockDim.x) {
    const Estimates<T, kLog> estimates(scorer, stream, share.load(i), i * kRun);
    estimates.add_to(forecast.octaves);
    estimates.store(stored + i, runs);
  }
  block.sync();
  const int last = forecast.find_last_octave(block, call.draws);

  const uint32_t capacity = job.layout.capacity;
  uint32_t* listed = shared_at<uint32_t>(layout.listed);
  uint16_t* order = shared_at<uint16_t>(layout.order);
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < runs; i += blockDim.x) {
    const uint32_t mask = Estimates<T, kLog>(stored + i, runs).candidates(last);
    list_classes(mask, i * kRun, capacity, listed, order);
  }
  block.sync();

  const uint32_t candidates = min(*listed, capacity);
  uint64_t* entries = shared_at<uint64_t>(layout.entries);
  const BucketSort<T, kLog> sort{
      job, row, ordered_top, 0, buckets_for(capacity), shared_at<uint32_t>(layout.counts)};
  for (uint32_t i = threadIdx.x; i < candidates; i += blockDim.x) {
    const uint64_t score = score_of(scorer, stream, values, order[i]);
    sort.count(entries[i] = forecast.entry(job.format, score, order[i]));
  }
  int64_t drawn = candidates;
  if constexpr (kLog)
    drawn = write_trailing<T>(block, call, row, ordered_top, 0, call.classes, drawn);
  close_row(call, row, Fault::kNone, drawn);
  sort.write_winners(block, entries, order, candidates, 0);
}

}  // namespace

void draw_distinct_in_block(const Context& context, const Grid& grid, const DistinctJob& job) {
  dispatch_weighted(job.call, [&](auto element, auto log) {
    launch(context, draw_distinct_row<decltype(element), decltype(log)::value>, grid, job,
           block_route_layout(job.call));
  });
}

}  // namespace jaxfix::cuda
