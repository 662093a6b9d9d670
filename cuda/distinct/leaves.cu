// Puts each leaf of a long row in order, in a block of its own.
#include "cuda/distinct/bucket_sort.cuh"
#include "cuda/distinct/unfilled.cuh"

namespace jaxfix::cuda {
namespace {

// With too few winners, the leaves' blocks share what follows: any trailing logits, then -1.
template <class T, bool kLog>
__device__ __noinline__ void fill_row(const LeafRows& job, int64_t row, uint32_t leaf) {
  const DistinctCall& call = job.call;
  const uint64_t ordered_top = job.header(row).ordered_top;
  const uint32_t leaves = job.layout.leaves();
  int64_t drawn = job.listed(row);
  if constexpr (kLog) {
    Block block;
    const int64_t length = job.layout.chunk_classes, chunks = ceil_div(call.classes, length);
    const uint32_t* counts = job.trailing(row);
    const auto before = [&](int chunk) {
      uint32_t sum = 0;
      for (int i = threadIdx.x; i < chunk; i += blockDim.x) sum += counts[i];
      return static_cast<int64_t>(block.sum(sum));
    };
    for (int i = leaf; i < chunks; i += leaves) {
      if (counts[i] == 0) continue;
      const int64_t end = min((i + 1) * length, call.classes);
      const int64_t earlier = before(i);
      const int64_t next =
          write_trailing<T>(block, call, row, ordered_top, i * length, end, drawn + earlier);
      if (next >= call.draws) break;
    }
    drawn += before(chunks);
  }
  close_row(call, row, fault_of<ScaleFor<T, kLog>>(ordered_top), drawn, leaf, leaves);
}

template <class T, bool kLog>
__global__ void __launch_bounds__(kEntryThreads, kResidentThreads / kEntryThreads)
    sort_leaves(const __grid_constant__ LeafRows job, const LeafLayout layout) {
  const int levels = job.layout.levels;
  const int64_t row = blockIdx.x / job.layout.leaves();
  const uint32_t leaf = blockIdx.x % job.layout.leaves();
  const uint32_t* ends = job.leaf_ends(row);
  const uint32_t begin = leaf > 0 ? ends[leaf - 1] : 0;
  const uint32_t size = levels > 0 ? ends[leaf] - begin : job.listed(row);
  const uint64_t ordered_top = job.header(row).ordered_top;
  if (JAXFIX_RARELY(job.listed(row) < job.call.draws)) {
    fill_row<T, kLog>(job, row, leaf);
  } else if (leaf == 0 && threadIdx.x == 0) {
    job.call.faults[row] = Fault::kNone;
  }
  if (size > 0 && begin < job.call.draws) {
    Block block;
    const Workspace shared{dynamic_shared<uint8_t>(), 0};
    const BucketSort<T, kLog> sort{job,
                                   row,
                                   ordered_top,
                                   leaf << kRankLeafBits,
                                   layout.buckets,
                                   shared.at<uint32_t>(0, layout.counts)};
    for (uint32_t i = threadIdx.x; i < layout.buckets; i += blockDim.x) sort.counts[i] = 0;
    block.sync();
    const uint64_t* entries = job.entries(row) + begin;
    if (JAXFIX_RARELY(size > layout.room)) {
      for (uint32_t i = threadIdx.x; i < size; i += blockDim.x) sort.count(entries[i]);
      sort.write_winners(block, entries, job.spare_words(row) + begin, size, begin);
    } else {
      uint64_t* copy = shared.at<uint64_t>(0, layout.entries);
#pragma unroll 4
      for (uint32_t i = threadIdx.x; i < size; i += blockDim.x) {
        sort.count(copy[i] = __ldg(entries + i));
      }
      sort.write_winners(block, copy, shared.at<uint16_t>(0, layout.order), size, begin);
    }
  }
}

}  // namespace

void order_leaves(const Context& context, const LeavesPlan& plan, const LeafRows& rows) {
  dispatch_weighted(rows.call, [&](auto element, auto log) {
    launch(context, sort_leaves<decltype(element), decltype(log)::value>, plan.grid, rows,
           LeafLayout(plan.ranks, plan.room));
  });
}

}  // namespace jaxfix::cuda
