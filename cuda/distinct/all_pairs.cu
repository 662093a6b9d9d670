// Orders a few classes by score: a class's rank is the number of scores ahead of its own.
#include "cuda/distinct/scores.cuh"
#include "cuda/platform/packs.cuh"

namespace jaxfix::cuda {
namespace {

// A thread for each class. Shared memory is read four classes at a time, so rows are padded.
template <class T, bool kLog>
__global__ void __launch_bounds__(kAllPairsThreads)
    compare_all_pairs(const __grid_constant__ DistinctCall call) {
  using Scale = ScaleFor<T, kLog>;
  using OrderedBits = Bits<Wide<T>>;
  // The high words that stand in for classes with no score. Their indices keep them in order.
  constexpr uint32_t kPadding = ~0u, kAbsent = kPadding - kMostAllPairsClasses,
                     kTrailing = kAbsent - kMostAllPairsClasses;
  __shared__ Four<OrderedBits> all_ordered[kAllPairsThreads];
  __shared__ Four<uint32_t> all_highs[kAllPairsThreads];
  __shared__ uint32_t lows[kAllPairsThreads];
  const int classes = static_cast<int>(call.classes), block_rows = kAllPairsThreads / classes;
  const int local = threadIdx.x / classes, index = threadIdx.x % classes, fours = (classes + 3) / 4;
  Four<OrderedBits>* ordered = all_ordered + local * fours;
  Four<uint32_t>* highs = all_highs + local * fours;
  const int64_t row = int64_t{blockIdx.x} * block_rows + local;
  const bool active = local < block_rows && row < call.distributions;
  const Wide<T> x = active ? call.view<T>(row)[index] : 0;
  if (active) {
    ordered[index / 4].word[index % 4] = Scale::ordered_bits(x);
    for (int i = classes % 4; index == 0 && i % 4 != 0; ++i) {
      ordered[fours - 1].word[i] = 0;
      highs[fours - 1].word[i] = kPadding;
    }
  }
  __syncthreads();

  Fault fault = Fault::kNone;
  uint32_t high = kAbsent + index;
  if (active) {
    OrderedBits ordered_top = 0;
#pragma unroll 1
    for (int i = 0; i < fours; ++i) {
      for (const OrderedBits bits : Four<OrderedBits>(ordered[i]).word)
        ordered_top = max(ordered_top, bits);
    }
    fault = fault_of<Scale>(ordered_top);
    const ExponentialScorer<Scale> scorer(ordered_top);
    if (fault == Fault::kNone && scorer.trails(x)) high = kTrailing + index;
    if (fault == Fault::kNone && scorer.has_score(x)) {
      const uint64_t score = score_of(scorer, call.keys.stream(row), call.view<T>(row), index);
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
      rank += ScoredClass{lows[local * classes + i], i} <
              ScoredClass{lows[threadIdx.x], uint32_t(index)};
    }
  }
  const bool absent = high >= kAbsent;
  if (rank < call.draws) call.out.store(row * call.draws + rank, absent ? -1 : index);
  if (rank == call.draws - 1) call.faults[row] = distinct_fault(fault, !absent);
}

}  // namespace

void draw_distinct_by_all_pairs(const Context& context, const Grid& grid,
                                const DistinctCall& call) {
  dispatch_weighted(call, [&](auto element, auto log) {
    launch(context, compare_all_pairs<decltype(element), decltype(log)::value>, grid, call);
  });
}

}  // namespace jaxfix::cuda
