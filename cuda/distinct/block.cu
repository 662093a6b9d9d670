// A race that one block takes from start to end, in its shared memory.
#include "cuda/distinct/bucket_sort.cuh"
#include "cuda/distinct/estimates.cuh"
#include "cuda/distinct/unfilled.cuh"

namespace jaxfix::cuda {
namespace {

template <class T>
constexpr int kMostRaceThreads = most_block_race_threads(sizeof(T) == 8);

// The steps that use shared memory. The whole block takes part.
template <class T, bool kLog>
class BlockRace {
 public:
  // The block must sync before it goes on.
  __device__ __forceinline__ BlockRace(const RaceJob& job, const BlockRaceLayout& layout)
      : job_(job), layout_(layout) {
    for (int i = threadIdx.x; i < layout.cleared / 16; i += blockDim.x) at<uint4>(0)[i] = {};
  }

  template <class Word>
  __device__ static Word* at(int64_t offset) {
    return reinterpret_cast<Word*>(dynamic_shared<uint8_t>() + offset);
  }

  __device__ Forecast<Octaves<T, kLog>> forecast() const { return {at<uint32_t>(layout_.octaves)}; }

  // The candidates' classes are first listed in `order`, so that whole warps compute exact scores.
  __device__ __forceinline__ void list(uint32_t mask, uint32_t first) const {
    uint32_t slot = mask ? atomicAdd(at<uint32_t>(layout_.listed), __popc(mask)) : 0;
    for (; mask; mask &= mask - 1, ++slot) {
      if (slot < job_.layout.capacity) at<uint16_t>(layout_.order)[slot] = first + __ffs(mask) - 1;
    }
  }

  // Scores the listed candidates exactly, and writes the row's draws.
  __device__ __forceinline__ void finish(Block& team, const Stream& stream,
                                         uint64_t top_rank) const {
    const RaceCall& call = job_.call;
    const int64_t row = blockIdx.x;
    const Race<ScaleFor<T, kLog>> race(top_rank);
    const T* values = call.weights_of<T>(row);
    team.sync();
    const uint32_t capacity = job_.layout.capacity;
    const uint32_t candidates = min(*at<uint32_t>(layout_.listed), capacity);
    uint64_t* entries = at<uint64_t>(layout_.entries);
    uint16_t* order = at<uint16_t>(layout_.order);
    const BucketSort<T, kLog> sort{
        job_, row, top_rank, 0, buckets_for(capacity), at<uint32_t>(layout_.counts)};
    for (uint32_t i = threadIdx.x; i < candidates; i += blockDim.x) {
      const uint64_t score = score_of(race, stream, values, order[i]);
      sort.count(entries[i] = forecast().entry(job_.format, score, order[i]));
    }
    int64_t drawn = candidates;
    if constexpr (kLog)
      drawn = write_trailing<T>(team, call, row, top_rank, 0, call.classes, drawn);
    close_row(call, row, Fault::kNone, drawn);
    sort.write_winners(team, entries, order, candidates, 0);
  }

 private:
  const RaceJob& job_;
  const BlockRaceLayout& layout_;
};

// A run for each thread, which keeps its estimates in registers.
template <class T, bool kLog>
__global__ void __launch_bounds__(kMostRaceThreads<T>)
    race_held_runs(const __grid_constant__ RaceJob job, const BlockRaceLayout layout) {
  using Scale = ScaleFor<T, kLog>;
  const RaceCall& call = job.call;
  const int64_t row = blockIdx.x;
  const uint32_t first = threadIdx.x * kRun;
  const auto run = Run<T, kLog>::consecutive(call.weights_of<T>(row), call.classes, first);
  const Stream stream = call.keys.stream(row);
  const BlockRace<T, kLog> block(job, layout);
  Block team;
  const uint64_t top_rank = team.maximum(run.top_rank());
  const Fault fault = fault_of<Scale>(top_rank);
  if (fault != Fault::kNone) return close_row(call, row, fault, 0);

  Estimates<T, kLog> estimates;
  if (first < call.classes) {
    estimates = {Race<Scale>(top_rank), stream, run, first};
    estimates.add_to(block.forecast().octaves);
  }
  team.sync();
  const int last = block.forecast().find_last_octave(team, call.draws);
  block.list(estimates.candidates(last), first);
  block.finish(team, stream, top_rank);
}

}  // namespace

void race_in_block(const Context& context, const Grid& grid, const RaceJob& job) {
  dispatch_weighted(job.call, [&](auto element, auto log) {
    launch(context, race_held_runs<decltype(element), decltype(log)::value>, grid, job,
           block_race_layout(job.call));
  });
}

}  // namespace jaxfix::cuda
