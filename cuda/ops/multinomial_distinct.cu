// Draws without replacement. Tiny rows compare all pairs of scores. Longer ones take the steps of
// race.cuh and race_ranking.cuh: in block_race.cuh if one block suits a row, or in long_race.cuh.
#include "cuda/distinct/block_race.cuh"
#include "cuda/distinct/long_race.cuh"

namespace jaxfix::cuda {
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
  const bool active = local < held && row < call.distributions;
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
  if (rank == call.draws - 1) call.faults[row] = race_fault(fault, !absent);
}

template <class T, bool kLog>
void race(const Context& context, const RaceJob& job) {
  const RaceCall& call = job.call;
  if (call.classes <= kTinyRow) {
    const int64_t blocks = ceil_div(call.distributions, kThreads / call.classes);
    return launch(context, race_tiny_rows<T, kLog>, {blocks, kThreads}, call);
  }
  const BlockRacePlan<T, kLog> plan(job);
  plan.suits() ? plan.run(context) : race_long_rows<T, kLog>(context, job);
}

}  // namespace

void multinomial_distinct(const Context& context, const RaceCall& call) {
  const RaceJob job(call);
  require_room(call.workspace, job.layout);
  dispatch_weighted(call, [&](auto element, auto log) {
    race<decltype(element), decltype(log)::value>(context, job);
  });
}

}  // namespace jaxfix::cuda
