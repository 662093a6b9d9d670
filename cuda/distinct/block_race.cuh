// A race that one block runs from start to end, in its shared memory.
#pragma once

#include "cuda/distinct/race_ranking.cuh"

namespace jaxfix::cuda {

inline constexpr int kMostBlockRaceClasses = 1 << 16;  // They are listed in 16 bits.

template <class T>
constexpr int kMostRaceThreads = sizeof(T) < 8 ? 1024 : 512;  // A run must fit in registers.

// A block's shared memory. `stored_runs` is 0 if every run has a thread to hold it.
struct BlockRaceLayout : Layout {
  int64_t listed, picked_count, octaves, counts, cleared, entries, order, run_octaves, picked;

  BlockRaceLayout(uint32_t capacity, int octave_count, int64_t stored_runs) {
    listed = reserve<uint32_t>(1);
    picked_count = reserve<uint32_t>(1);
    octaves = reserve<uint32_t>(octave_count + 1);
    counts = reserve<uint32_t>(buckets_for(capacity));
    cleared = bytes;
    entries = reserve<uint64_t>(capacity);
    order = reserve<uint16_t>(capacity);
    run_octaves = reserve<uint16_t>(stored_runs);
    picked = reserve<uint16_t>(stored_runs);
  }
};

// The steps that do not depend on where the estimates are kept. The whole block takes part.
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
    uint32_t place = mask ? atomicAdd(at<uint32_t>(layout_.listed), __popc(mask)) : 0;
    for (; mask; mask &= mask - 1, ++place) {
      if (place < job_.layout.capacity)
        at<uint16_t>(layout_.order)[place] = first + __ffs(mask) - 1;
    }
  }

  __device__ __forceinline__ void finish(Team<>& team, const Stream& stream,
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
    const Ranking<T, kLog> ranking{
        job_, row, top_rank, 0, buckets_for(capacity), at<uint32_t>(layout_.counts)};
    for (uint32_t i = threadIdx.x; i < candidates; i += blockDim.x) {
      const uint64_t score = score_of(race, stream, values, order[i]);
      ranking.count(entries[i] = forecast().entry(job_.format, score, order[i]));
    }
    const int64_t drawn =
        kLog ? write_trailing<T>(team, call, row, top_rank, 0, call.classes, candidates)
             : candidates;
    close_row(call, row, Fault::kNone, drawn);
    ranking.write_winners(team, entries, order, candidates, 0);
  }

 private:
  const RaceJob& job_;
  const BlockRaceLayout& layout_;
};

// A run for each thread, which keeps its estimates in registers.
template <class T, bool kLog>
__global__ void __launch_bounds__(kMostRaceThreads<T>)
    race_short_rows(const __grid_constant__ RaceJob job, const BlockRaceLayout layout) {
  using Scale = ScaleFor<T, kLog>;
  const RaceCall& call = job.call;
  const int64_t row = blockIdx.x;
  const uint32_t first = threadIdx.x * kRun;
  const auto run = Run<T, kLog>::consecutive(call.weights_of<T>(row), call.classes, first);
  const Stream stream = call.keys.stream(row);
  const BlockRace<T, kLog> block(job, layout);
  Team<> team;
  const uint64_t top_rank = team.maximum(run.top_rank());
  const Fault fault = fault_of<Scale>(top_rank);
  if (fault != Fault::kNone) return close_row(call, row, fault, 0);

  Estimates<T, kLog> estimates;
  if (first < call.classes) {
    estimates = {Race<Scale>(top_rank), stream, run, first};
    estimates.add_to(block.forecast().octaves);
  }
  team.sync();
  block.list(estimates.candidates(block.forecast().find_last_octave(team, call.draws)), first);
  block.finish(team, stream, top_rank);
}

// Several runs for each thread. Those with a candidate are estimated again.
template <class T, bool kLog>
__global__ void __launch_bounds__(kMostRaceThreads<T>)
    race_rows_in_turns(const __grid_constant__ RaceJob job, const BlockRaceLayout layout) {
  using Scale = ScaleFor<T, kLog>;
  const RaceCall& call = job.call;
  const int64_t row = blockIdx.x;
  const RunShare<T, kLog> share(call, row, threadIdx.x, blockDim.x);
  const Stream stream = call.keys.stream(row);
  const BlockRace<T, kLog> block(job, layout);
  Team<> team;
  uint16_t* run_octaves = block.template at<uint16_t>(layout.run_octaves);
  uint64_t top_rank = team.maximum(kLog ? share.top_rank() : 0);
  if (!kLog || fault_of<Scale>(top_rank) == Fault::kNone) {
    const auto top =
        share.count(Race<Scale>(top_rank), stream, block.forecast().octaves, run_octaves);
    kLog ? team.sync() : void(top_rank = team.maximum(top));
  }
  const Fault fault = fault_of<Scale>(top_rank);
  if (fault != Fault::kNone) return close_row(call, row, fault, 0);

  const int last = block.forecast().find_last_octave(team, call.draws);
  uint16_t* picked = block.template at<uint16_t>(layout.picked);
  const uint32_t picks = pick_runs(run_octaves, share.runs(), last, picked,
                                   *block.template at<uint32_t>(layout.picked_count));
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < picks; i += blockDim.x) {
    const uint32_t first = picked[i] * kRun;
    const auto run = Run<T, kLog>::consecutive(call.weights_of<T>(row), call.classes, first);
    block.list(Estimates<T, kLog>(Race<Scale>(top_rank), stream, run, first).candidates(last),
               first);
  }
  block.finish(team, stream, top_rank);
}

// Whether one block suits each row, and how it would run.
template <class T, bool kLog>
class BlockRacePlan {
 public:
  explicit BlockRacePlan(const RaceJob& job)
      : job_(job),
        runs_(ceil_div(job.call.classes, kRun)),
        rows_at_once_(
            std::clamp<int64_t>(std::min(ceil_div(job.call.distributions, multiprocessors()),
                                         most_shared_bytes() / layout(runs_).bytes),
                                1, 4)) {}

  // Past kShortRow a block must have the room. What it leaves idle of the GPU must also cost less
  // than the launches of long_race.cuh. The times are nanoseconds on an H100.
  bool suits() const {
    const RaceCall& call = job_.call;
    if (call.classes <= kShortRow) return true;
    if (call.classes > kMostBlockRaceClasses || layout().bytes > most_shared_bytes()) return false;
    const double work = call.classes / 3 + 2.7 * std::min(call.classes, 3 * call.draws / 2);
    const double idle = 1 - static_cast<double>(call.distributions) / multiprocessors();
    return work * idle <= (job_.layout.levels > 0 ? 19000 : 10000);
  }

  void run(const Context& context) const {
    const RaceCall& call = job_.call;
    // Threads past the row's runs help with the candidates.
    const int64_t helpers = call.distributions <= multiprocessors() ? call.draws : call.draws / 8;
    const int64_t wanted =
        takes_turns() ? 1024 / rows_at_once_ / kWarp * kWarp : std::max(helpers, runs_);
    const int threads = round_up(std::min<int64_t>(wanted, kMostRaceThreads<T>), kWarp);
    launch(context, takes_turns() ? race_rows_in_turns<T, kLog> : race_short_rows<T, kLog>,
           {call.distributions, threads, layout().bytes}, job_, layout());
  }

 private:
  // More than 512 threads fill a multiprocessor, which then idles at each of their barriers. That
  // costs more than estimating a few runs again.
  bool takes_turns() const {
    return runs_ > kMostRaceThreads<T> ||
           (runs_ > 512 && rows_at_once_ > 1 && 2 * job_.call.draws < runs_);
  }

  BlockRaceLayout layout(int64_t stored_runs) const {
    return {job_.layout.capacity, Octaves<T, kLog>::kCount, stored_runs};
  }
  BlockRaceLayout layout() const { return layout(takes_turns() ? runs_ : 0); }

  const RaceJob& job_;
  int64_t runs_;
  int64_t rows_at_once_;  // In a multiprocessor.
};

}  // namespace jaxfix::cuda
