// A race among a few classes: a class's place is the number of scores ahead of its own.
#include "cuda/distinct/scores.cuh"
#include "cuda/platform/packs.cuh"

namespace jaxfix::cuda {
namespace {

// A thread for each class. Shared memory is read four classes at a time, so rows are padded.
template <class T, bool kLog>
__global__ void __launch_bounds__(kAllPairsThreads)
    compare_all_pairs(const __grid_constant__ RaceCall call) {
  using Scale = ScaleFor<T, kLog>;
  using Rank = Bits<Wide<T>>;
  // The high words of scores for classes that do not compete. Their indices keep them in order.
  constexpr uint32_t kPadding = ~0u, kAbsent = kPadding - kMostAllPairsClasses,
                     kTrailing = kAbsent - kMostAllPairsClasses;
  __shared__ Four<Rank> all_ranks[kAllPairsThreads];
  __shared__ Four<uint32_t> all_highs[kAllPairsThreads];
  __shared__ uint32_t lows[kAllPairsThreads];
  const int classes = static_cast<int>(call.classes), held = kAllPairsThreads / classes;
  const int local = threadIdx.x / classes, index = threadIdx.x % classes, fours = (classes + 3) / 4;
  Four<Rank>* ranks = all_ranks + local * fours;
  Four<uint32_t>* highs = all_highs + local * fours;
  const int64_t row = int64_t{blockIdx.x} * held + local;
  const bool active = local < held && row < call.distributions;
  const Wide<T> x = active ? call.view<T, false>(row)[index] : 0;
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
      const uint64_t score = score_of(race, call.keys.stream(row), call.view<T, false>(row), index);
      high = score >> 32;
      lows[threadIdx.x] = static_cast<uint32_t>(score);
    }
    highs[index / 4].word[index % 4] = high;
  }
  __syncthreads();

  if (!active) return;
  int place = 0, through = 0;
#pragma unroll 1
  for (int i = 0; i < fours; ++i) {
    for (const uint32_t other : Four<uint32_t>(highs[i]).word) {
      place += other < high;
      through += other <= high;
    }
  }
  if (JAXFIX_RARELY(through - place > 1)) {
#pragma unroll 1
    for (uint32_t i = 0; i < classes; ++i) {
      if (highs[i / 4].word[i % 4] != high) continue;
      place +=
          Finisher{lows[local * classes + i], i} < Finisher{lows[threadIdx.x], uint32_t(index)};
    }
  }
  const bool absent = high >= kAbsent;
  if (place < call.draws) call.out.store(row * call.draws + place, absent ? -1 : index);
  if (place == call.draws - 1) call.faults[row] = race_fault(fault, !absent);
}

}  // namespace

void race_all_pairs(const Context& context, const Grid& grid, const RaceCall& call) {
  dispatch_weighted(call, [&](auto element, auto log) {
    launch(context, compare_all_pairs<decltype(element), decltype(log)::value>, grid, call);
  });
}

}  // namespace jaxfix::cuda
