// Draws without replacement. Tiny rows compare all pairs of scores. Longer ones take the steps of
// race.cuh and race_ranking.cuh: in one block for a short row, and in long_race.cuh for a long one.
#include "cuda/long_race.cuh"

namespace jaxfix {
namespace {

constexpr int kThreads = 256;
constexpr int kTinyRow = 128;

// A thread for each class.
template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads) race_tiny_rows(const __grid_constant__ RaceCall call) {
  using Scale = ScaleFor<T, kLog>;
  constexpr uint64_t kAbsent = ~uint64_t{0}, kTrailing = kAbsent - 1;
  __shared__ Bits<Wide<T>> ranks[kThreads];
  __shared__ uint64_t scores[kThreads];
  const int classes = static_cast<int>(call.classes), held = kThreads / classes;
  const int local = threadIdx.x / classes, index = threadIdx.x % classes, first = local * classes;
  const int64_t row = int64_t{blockIdx.x} * held + local;
  const bool active = local < held && row < call.rows;
  const Wide<T> x = active ? widen(call.weights_of<T>(row)[index]) : 0;
  ranks[threadIdx.x] = Scale::rank(x);
  __syncthreads();

  Fault fault = Fault::kNone;
  uint64_t score = kAbsent;
  if (active) {
    Bits<Wide<T>> top_rank = 0;
    for (int i = 0; i < classes; ++i) top_rank = max(top_rank, ranks[first + i]);
    fault = fault_of<Scale>(top_rank);
    const Race<Scale> race(top_rank);
    if (fault == Fault::kNone && race.trails(x)) score = kTrailing;
    if (fault == Fault::kNone && race.runs(x)) {
      score = score_of(race, call.keys.stream(row), call.weights_of<T>(row), index);
    }
  }
  scores[threadIdx.x] = score;
  __syncthreads();

  if (!active) return;
  int rank = 0;
#pragma unroll 8
  for (int i = 0; i < classes; ++i) {
    rank += Finisher{scores[first + i], uint32_t(i)} < Finisher{score, uint32_t(index)};
  }
  if (rank < call.draws) call.out.store(row * call.draws + rank, score == kAbsent ? -1 : index);
  if (rank == call.draws - 1) {
    call.faults[row] = fault == Fault::kNone && score == kAbsent ? Fault::kTooFewClasses : fault;
  }
}

// A block's shared memory.
struct ShortRowLayout : Layout {
  int64_t octaves, counts, cleared, entries, order;

  ShortRowLayout(uint32_t capacity, int octave_count) {
    octaves = reserve<uint32_t>(octave_count + 1);
    counts = reserve<uint32_t>(buckets_for(capacity));
    cleared = bytes;
    entries = reserve<uint64_t>(capacity);
    order = reserve<uint16_t>(capacity);
  }
};

template <class T>
constexpr int kMostThreads = sizeof(T) < 8 ? 1024 : 512;  // A run must fit in registers.

// A block for each row, and a run for each thread.
template <class T, bool kLog>
__global__ void __launch_bounds__(kMostThreads<T>)
    race_short_rows(const __grid_constant__ RaceJob job, const ShortRowLayout layout) {
  using Scale = ScaleFor<T, kLog>;
  const RaceCall& call = job.call;
  const int64_t row = blockIdx.x;
  const T* values = call.weights_of<T>(row);
  const uint32_t first = threadIdx.x * kRun, capacity = job.layout.capacity;
  const auto run = Run<T, kLog>::consecutive(values, call.classes, first);
  const Stream stream = call.keys.stream(row);

  const Workspace shared{dynamic_shared<uint8_t>(), 0};
  __shared__ uint32_t listed;
  if (threadIdx.x == 0) listed = 0;
  for (int i = threadIdx.x; i < layout.cleared / 16; i += blockDim.x)
    shared.at<uint4>(0, 0)[i] = {};
  Team<> team;
  const uint64_t top_rank = team.maximum(run.top_rank());
  if (fault_of<Scale>(top_rank) != Fault::kNone) {
    return finish_row<T, kLog>(team, call, row, top_rank, 0);
  }

  const Race<Scale> race(top_rank);
  const Forecast<Octaves<T, kLog>> forecast{shared.at<uint32_t>(0, layout.octaves)};
  const Estimates<T, kLog> estimates(race, stream, run, first);
  estimates.add_to(forecast.octaves);
  team.sync();
  const int last_octave = forecast.find_last_octave(team, call.draws);

  // The candidates' classes are first listed in `order`, so that whole warps compute exact scores.
  uint16_t* order = shared.at<uint16_t>(0, layout.order);
  uint32_t mask = estimates.candidates(last_octave);
  for (uint32_t at = mask ? atomicAdd(&listed, __popc(mask)) : 0; mask; mask &= mask - 1, ++at) {
    if (at < capacity) order[at] = first + __ffs(mask) - 1;
  }
  team.sync();
  const uint32_t candidates = min(listed, capacity);
  uint64_t* entries = shared.at<uint64_t>(0, layout.entries);
  const Ranking<T, kLog> ranking{
      job, row, top_rank, 0, buckets_for(capacity), shared.at<uint32_t>(0, layout.counts)};
  for (uint32_t i = threadIdx.x; i < candidates; i += blockDim.x) {
    const uint64_t score = score_of(race, stream, values, order[i]);
    ranking.count(entries[i] = forecast.entry(job.format, score, order[i]));
  }
  ranking.write_winners(team, entries, order, candidates, 0);
  finish_row<T, kLog>(team, call, row, top_rank, candidates);
}

template <class T, bool kLog>
void race(const Context& context, const RaceJob& job) {
  const RaceCall& call = job.call;
  if (call.classes <= kTinyRow) {
    const int64_t blocks = ceil_div(call.rows, kThreads / call.classes);
    return launch(context, race_tiny_rows<T, kLog>, {blocks, kThreads}, call);
  }
  // Past kShortRow, a block must have the room, and not be left with many scores on an idle GPU.
  const int64_t runs = ceil_div(call.classes, kRun), capacity = job.layout.capacity;
  const ShortRowLayout layout(capacity, Octaves<T, kLog>::kCount);
  const bool few_rows = call.rows < multiprocessors() / 2;
  if (call.classes > kShortRow && (runs > kMostThreads<T> || layout.bytes > most_shared_bytes() ||
                                   (few_rows && capacity > kShortRow))) {
    return race_long_rows<T, kLog>(context, job);
  }
  // Threads past the row's runs help with the candidates.
  const int64_t threads =
      std::clamp<int64_t>(few_rows ? call.draws : call.draws / 8, runs, kMostThreads<T>);
  launch(context, race_short_rows<T, kLog>,
         {call.rows, static_cast<int>(round_up(threads, kWarp)), layout.bytes}, job, layout);
}

}  // namespace

void multinomial_distinct(const Context& context, const RaceCall& call) {
  const RaceJob job(call);
  require_room(call.workspace, job.layout);
  dispatch_weighted(call, [&](auto element, auto log) {
    race<decltype(element), decltype(log)::value>(context, job);
  });
}

}  // namespace jaxfix
