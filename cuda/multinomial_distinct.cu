// Draws without replacement. Tiny rows compare all pairs of scores. Longer ones take the steps of
// race.cuh and race_ranking.cuh: in one block for a short row, and in long_race.cuh for a long one.
#include "cuda/long_race.cuh"

namespace jaxfix {
namespace {

constexpr int kThreads = 256;
constexpr int kTinyRow = 64;

// A thread for each class. Shared memory is read four classes at a time, so rows are padded.
template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads) race_tiny_rows(const __grid_constant__ RaceCall call) {
  using Scale = ScaleFor<T, kLog>;
  using Rank = Bits<Wide<T>>;
  // The high words of scores for classes that do not run. Their indices keep them in order.
  constexpr uint32_t kPadding = ~0u, kAbsent = kPadding - kTinyRow, kTrailing = kAbsent - kTinyRow;
  __shared__ Four<Rank> all_ranks[kThreads];
  __shared__ Four<uint32_t> all_highs[kThreads];
  __shared__ uint32_t lows[kThreads];
  const int classes = static_cast<int>(call.classes), held = kThreads / classes;
  const int local = threadIdx.x / classes, index = threadIdx.x % classes, fours = (classes + 3) / 4;
  Four<Rank>* ranks = all_ranks + local * fours;
  Four<uint32_t>* highs = all_highs + local * fours;
  const int64_t row = int64_t{blockIdx.x} * held + local;
  const bool active = local < held && row < call.rows;
  const Wide<T> x = active ? widen(call.weights_of<T>(row)[index]) : 0;
  if (active) {
    ranks[index / 4].word[index % 4] = Scale::rank(x);
    for (int i = classes % 4; index == 0 && i % 4 != 0; ++i) {
      ranks[fours - 1].word[i] = 0;
      highs[fours - 1].word[i] = kPadding;
    }
  }
  __syncthreads();

  Fault fault = Fault::kNone;
  uint32_t high = kAbsent + index;
  if (active) {
    Rank top_rank = 0;
#pragma unroll 1
    for (int i = 0; i < fours; ++i) {
      for (const Rank rank : Four<Rank>(ranks[i]).word) top_rank = max(top_rank, rank);
    }
    fault = fault_of<Scale>(top_rank);
    const Race<Scale> race(top_rank);
    if (fault == Fault::kNone && race.trails(x)) high = kTrailing + index;
    if (fault == Fault::kNone && race.runs(x)) {
      const uint64_t score = score_of(race, call.keys.stream(row), call.weights_of<T>(row), index);
      high = score >> 32;
      lows[threadIdx.x] = static_cast<uint32_t>(score);
    }
    highs[index / 4].word[index % 4] = high;
  }
  __syncthreads();

  if (!active) return;
  int rank = 0, through = 0;
#pragma unroll 1
  for (int i = 0; i < fours; ++i) {
    for (const uint32_t other : Four<uint32_t>(highs[i]).word) {
      rank += other < high;
      through += other <= high;
    }
  }
  if (JAXFIX_RARELY(through - rank > 1)) {
#pragma unroll 1
    for (uint32_t i = 0; i < classes; ++i) {
      if (highs[i / 4].word[i % 4] != high) continue;
      rank += Finisher{lows[local * classes + i], i} < Finisher{lows[threadIdx.x], uint32_t(index)};
    }
  }
  const bool absent = high >= kAbsent;
  if (rank < call.draws) call.out.store(row * call.draws + rank, absent ? -1 : index);
  if (rank == call.draws - 1) {
    call.faults[row] = fault == Fault::kNone && absent ? Fault::kTooFewClasses : fault;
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
  const Fault fault = fault_of<Scale>(top_rank);
  if (fault != Fault::kNone) return close_row(call, row, fault, 0);

  const Race<Scale> race(top_rank);
  const Forecast<Octaves<T, kLog>> forecast{shared.at<uint32_t>(0, layout.octaves)};
  Estimates<T, kLog> estimates;
  if (first < call.classes) {
    estimates = {race, stream, run, first};
    estimates.add_to(forecast.octaves);
  }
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
  const int64_t drawn =
      kLog ? write_trailing<T>(team, call, row, top_rank, 0, call.classes, candidates) : candidates;
  close_row(call, row, fault, drawn);
  ranking.write_winners(team, entries, order, candidates, 0);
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
