// Lists a long row's candidates, each with its expected rank.
#include "cuda/distinct/entries.cuh"
#include "cuda/distinct/estimates.cuh"
#include "cuda/distinct/scores.cuh"

namespace jaxfix::cuda {
namespace {

// Counts the trailing logits of some runs, by chunk.
template <class T>
__device__ __noinline__ void count_trailing(const CandidateRows& job, int64_t row,
                                            uint32_t first_run, uint32_t runs) {
  const ExponentialScorer<ScaleFor<T, true>> scorer(job.header(row).ordered_top);
  const RowView<T> logits = job.call.view<T>(row);
  uint32_t* counts = job.trailing(row);
  for (uint32_t i = threadIdx.x; i < runs; i += blockDim.x) {
    const uint32_t first = (first_run + i) * kRun;
    const auto run = Run<T, true>::consecutive(logits, job.call.classes, first);
    uint32_t count = 0;
#pragma unroll
    for (const Wide<T> x : run.value) count += scorer.trails(x);
    if (count > 0) atomicAdd(counts + first / job.layout.chunk_classes, count);
  }
}

// A block for each batch of runs. It narrows them to the runs with a candidate, and those to the
// candidates, so that its warps are full at each step.
template <class T, bool kLog>
__global__ void __launch_bounds__(kScoringThreads, kListingBlocks)
    list_batches(const __grid_constant__ CandidateRows job, uint32_t batches, uint32_t batch_runs) {
  using Scale = ScaleFor<T, kLog>;
  __shared__ uint16_t picked[kMostRunsInBatch], candidates[kScoringThreads * kRun];
  __shared__ uint16_t masks[kScoringThreads], slots[kScoringThreads];
  __shared__ uint32_t picked_count, block_start, cell_counts[1 << kRankDigitBits];
  const DistinctCall& call = job.call;
  const int64_t row = blockIdx.x / batches;
  const uint64_t ordered_top = job.header(row).ordered_top;
  const int last = job.header(row).last_octave;
  if (fault_of<Scale>(ordered_top) != Fault::kNone) return;
  const uint32_t first_run = blockIdx.x % batches * batch_runs;
  const uint32_t runs = min<uint32_t>(batch_runs, ceil_div(call.classes, kRun) - first_run);
  const uint16_t* run_octaves = job.run_octaves(row) + first_run;
  const Forecast<Octaves<T, kLog>> forecast{job.octaves(row)};
  if (kLog && JAXFIX_RARELY(forecast.total() < call.draws))
    count_trailing<T>(job, row, first_run, runs);
  if (threadIdx.x == 0) picked_count = 0;
  for (int i = threadIdx.x; i < 1 << kRankDigitBits; i += kScoringThreads) cell_counts[i] = 0;
  __syncthreads();
  const uint32_t picks = pick_runs(run_octaves, runs, last, picked, picked_count);
  if (picks == 0) return;

  const ExponentialScorer<Scale> scorer(ordered_top);
  const Stream stream = call.keys.stream(row);
  const RowView<T> values = call.view<T>(row);
  const bool everyone = !forecast.has_any_after(last);
  const auto candidates_in = [&](uint32_t first) {
    const auto run = Run<T, kLog>::consecutive(values, call.classes, first);
    if (!everyone) return Estimates<T, kLog>(scorer, stream, run, first).candidates(last);
    uint32_t mask = 0;
#pragma unroll
    for (int i = 0; i < kRun; ++i) mask |= uint32_t{scorer.has_score(run.value[i])} << i;
    return mask;
  };
  const auto append = [&](uint32_t slot, uint64_t score, uint32_t index) {
    if (block_start + slot >= job.layout.capacity) return;
    const uint64_t entry = forecast.entry(job.format, score, index);
    EntryList(job, row, 0)[block_start + slot] = entry;
    if (job.layout.levels > 0) atomicAdd(cell_counts + Cells(job, row, 0).of(entry), 1);
  };
  // The scan's barrier also keeps a turn from overwriting what the last one still reads. CUB
  // promises none, and would need a second.
  Block block;
#pragma unroll 1
  for (uint32_t done = 0; done < picks; done += kScoringThreads) {
    const uint32_t taken = min<uint32_t>(picks - done, kScoringThreads);
    const auto first_of = [&](uint32_t pick) { return (first_run + picked[done + pick]) * kRun; };
    const uint32_t mask = threadIdx.x < taken ? candidates_in(first_of(threadIdx.x)) : 0;
    const auto [before, count] = block.scan<uint32_t>(__popc(mask));
    if (threadIdx.x == 0) block_start = atomicAdd(&job.header(row).listed, count);
    const bool nearly_all = 4 * count > 3 * taken * kRun;
    if (nearly_all) {
      // A thread takes the four classes that share random blocks.
      masks[threadIdx.x] = mask, slots[threadIdx.x] = before;
      block.sync();
#pragma unroll 1
      for (uint32_t at = threadIdx.x * kQuad; at < taken * kRun; at += kScoringThreads * kQuad) {
        const uint32_t pick = at / kRun, lane = at % kRun, first = first_of(pick) + lane;
        uint32_t slot = slots[pick] + __popc(masks[pick] & ((1u << lane) - 1));
        const uint32_t own = masks[pick] >> lane;
        uint64_t scores[kQuad];
        score_quad(scorer, stream, values, first, own, scores);
#pragma unroll
        for (int i = 0; i < kQuad; ++i) {
          if (own >> i & 1) append(slot++, scores[i], first + i);
        }
      }
    } else {
      uint32_t slot = before;
      for (uint32_t left = mask; left; left &= left - 1) {
        candidates[slot++] = threadIdx.x * kRun + __ffs(left) - 1;
      }
      block.sync();
#pragma unroll 1
      for (uint32_t i = threadIdx.x; i < count; i += kScoringThreads) {
        const uint32_t index = first_of(candidates[i] / kRun) + candidates[i] % kRun;
        append(i, score_of(scorer, stream, values, index), index);
      }
    }
  }
  if (job.layout.levels == 0) return;
  block.sync();
  for (int i = threadIdx.x; i < 1 << kRankDigitBits; i += kScoringThreads) {
    if (cell_counts[i] > 0) atomicAdd(Cells(job, row, 0).cursors + i, cell_counts[i]);
  }
}

}  // namespace

CandidateRows list_candidates(const Context& context, const ListingPlan& plan,
                              const ForecastRows& rows) {
  const CandidateRows candidates{rows};
  dispatch_weighted(rows.call, [&](auto element, auto log) {
    launch(context, list_batches<decltype(element), decltype(log)::value>, plan.grid, candidates,
           plan.batches, plan.batch_runs);
  });
  return candidates;
}

}  // namespace jaxfix::cuda
