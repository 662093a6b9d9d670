#include "core/ops/shuffle_index.h"
#include "cuda/platform/launch.cuh"

namespace jaxfix::cuda {
namespace {

constexpr int kThreads = 128;

// Indices that a thread of a large call takes at once. They share the work of the rounds' loop, and
// keep loads in flight.
constexpr int kTogether = 4;

// A thread derives its own round keys, which costs as much as three indices do.
constexpr int64_t kMostIndicesAThread = 64;

template <class Word, int kCount>
__device__ __forceinline__ void step_all(const Permutation& permutation, Word (&cells)[kCount]) {
  uint32_t columns[kCount], rows[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) permutation.split(cells[i], columns[i], rows[i]);
  permutation.run_rounds<Word>([&](auto step) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) step(columns[i], rows[i]);
  });
#pragma unroll
  for (int i = 0; i < kCount; ++i) cells[i] = permutation.join<Word>(columns[i], rows[i]);
}

// Takes `kCount` elements that lie a warp apart, from the call's element `first` on.
template <int kCount, class Index>
__device__ __forceinline__ void shuffle_some(const ShuffleIndexCall& call,
                                             const IndexRun<Index>& run, const Index* indices,
                                             int64_t first) {
  using Word = typename IndexRun<Index>::Word;
  Word given[kCount], cells[kCount], highest = 0;
  IndexFault faults[kCount] = {};
#pragma unroll
  for (int i = 0; i < kCount; ++i) cells[i] = given[i] = indices[i * kWarp];
  step_all(run.permutation, cells);
#pragma unroll
  for (int i = 0; i < kCount; ++i) highest = max(highest, max(given[i], cells[i]));
  if (JAXFIX_RARELY(highest > run.last || run.fault_of_n != IndexFault::kNone)) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      Word cell[] = {cells[i]};
      const bool holds = run.holds(given[i]);  // A walk from outside the range might never end.
      while (holds && cell[0] > run.last) step_all(run.permutation, cell);
      cells[i] = holds ? cell[0] : ~Word{0};
      faults[i] = run.fault(given[i]);
    }
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) (static_cast<Index*>(call.out) + first)[i * kWarp] = cells[i];
  if (!call.faults) return;
#pragma unroll
  for (int i = 0; i < kCount; ++i) (call.faults + first)[i * kWarp] = faults[i];
}

// Each run has `threads` of its own. Unless kCount is 1, they are whole warps.
template <class Index, int kCount>
__global__ void shuffle_runs(const __grid_constant__ ShuffleIndexCall call, int64_t runs,
                             int64_t threads) {
  for_each_item(runs, threads, [&](int64_t number, int64_t thread) {
    const int64_t length = call.run_length, first = number * length, lane = thread & (kWarp - 1);
    const Index* indices = call.indices.as<Index>() + call.indices.rows(first);
    int64_t at = (thread - lane) * kCount + lane;
    if (at >= length) return;
    prefetch(indices + at);
    const IndexRun<Index> run = call.run_of<Index>(first);
    for (; at < length - (kCount - 1) * kWarp; at += threads * kCount)
      shuffle_some<kCount>(call, run, indices + at, first + at);
    if constexpr (kCount > 1) {
      for (; at < length; at += kWarp) shuffle_some<1>(call, run, indices + at, first + at);
    }
  });
}

}  // namespace

void shuffle_index(const Context& context, const ShuffleIndexCall& call) {
  const int64_t resident = context.device.multiprocessors * context.device.resident_threads;
  const int64_t a_thread = std::clamp<int64_t>(call.count / resident, 1, kMostIndicesAThread);
  const bool together = a_thread >= kTogether && call.run_length >= kTogether * kWarp;
  const int64_t runs = call.count / call.run_length;
  const int64_t threads =
      min(round_up(ceil_div(call.run_length, a_thread), kWarp), call.run_length);
  dispatch_index(call, [&](auto index) {
    using Index = decltype(index);
    launch(context, together ? shuffle_runs<Index, kTogether> : shuffle_runs<Index, 1>,
           {ceil_div(runs * threads, kThreads), kThreads}, call, runs, threads);
  });
}

}  // namespace jaxfix::cuda
