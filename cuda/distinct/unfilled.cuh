// The draws that are left once every class with a score is drawn.
#pragma once

#include "core/ops/multinomial_distinct.h"
#include "cuda/collectives/thread_group.cuh"

namespace jaxfix::cuda {

// Writes the trailing logits among classes [begin, end) from draw `drawn` on, and returns the draw
// after them, or any past the last. The whole block calls this.
template <class T>
__device__ int64_t write_trailing(Block& block, const DistinctCall& call, int64_t row,
                                  uint64_t ordered_top, int64_t begin, int64_t end, int64_t drawn) {
  const ExponentialScorer<ScaleFor<T, true>> scorer(ordered_top);
  const int64_t step = kRun * blockDim.x;
  for (int64_t first = begin; first < end && drawn < call.draws; first += step) {
    const RowView<T> values = call.view<T>(row);
    drawn += block.scan(
        min(step, end - first),
        [&](uint32_t i) { return uint32_t{scorer.trails(values[first + i])}; },
        [&](uint32_t i, uint32_t before, uint32_t trails) {
          const int64_t rank = drawn + before;
          if (trails && rank < call.draws) call.out.store(row * call.draws + rank, first + i);
        });
  }
  return drawn;
}

// Marks the draws from `drawn` on as invalid, and writes the fault. `blocks` share the work.
__device__ inline void close_row(const DistinctCall& call, int64_t row, Fault fault, int64_t drawn,
                                 int64_t block = 0, int64_t blocks = 1) {
  const int64_t thread = block * blockDim.x + threadIdx.x;
#pragma unroll 1
  for (int64_t i = drawn + thread; i < call.draws; i += blocks * blockDim.x) {
    call.out.store(row * call.draws + i, -1);
  }
  if (thread > 0) return;
  call.faults[row] = distinct_fault(fault, drawn >= call.draws);
}

}  // namespace jaxfix::cuda
