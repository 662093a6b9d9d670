// The first steps of Fisher-Yates, over a range that may be too large to store.
#include "cuda/platform/workspace.cuh"
#include "cuda/shuffle/stages.h"
#include "cuda/shuffle/swap_lists.cuh"

namespace jaxfix::cuda {
namespace {

// One row's swaps, with their targets hashed to slots.
struct PartialShuffle {
  SwapLists<uint32_t> lists;
  uint64_t* targets;

  __device__ PartialShuffle(const Workspace& space, int64_t row, const PartialShuffleLayout& layout)
      : lists{space.at<uint32_t>(row, layout.heads), space.at<uint32_t>(row, layout.latest),
              space.at<uint32_t>(row, layout.next)},
        targets(space.at<uint64_t>(row, layout.targets)) {}

  __device__ void add(const UniformCall& call, int64_t row, uint32_t step) const {
    const uint64_t target = targets[step] =
        partial_swap_target(call.keys.stream(row), step, call.n);
    lists.next[step] = lists.add(step, slot_of(target, call.draws), target, target < call.draws);
  }

  __device__ void write(const UniformCall& call, int64_t row, uint32_t step) const {
    const uint64_t target = targets[step];
    const int32_t origin = lists.origin(step, slot_of(target, call.draws),
                                        [&](uint32_t other) { return targets[other] == target; });
    call.out.store(row * call.draws + step, origin < 0 ? target : origin);
  }
};

__global__ void __launch_bounds__(kMaxBlockThreads)
    shuffle_short_prefixes(const __grid_constant__ UniformCall call, PartialShuffleLayout layout,
                           int block_rows) {
  const Workspace shared{dynamic_shared<uint8_t>(), layout.bytes};
  const int64_t first = int64_t{blockIdx.x} * block_rows;
  const uint32_t draws = call.draws, items = min<int64_t>(block_rows, call.rows - first) * draws;
  const auto for_each_step = [&](auto visit) {
    for (uint32_t i = threadIdx.x; i < items; i += blockDim.x) {
      visit(PartialShuffle(shared, i / draws, layout), first + i / draws, i % draws);
    }
    __syncthreads();
  };
  using Shuffle = const PartialShuffle&;
  for_each_step(
      [](Shuffle own, int64_t, uint32_t i) { own.lists.heads[i] = own.lists.latest[i] = 0; });
  for_each_step([&](Shuffle own, int64_t row, uint32_t step) { own.add(call, row, step); });
  for_each_step([&](Shuffle own, int64_t row, uint32_t step) { own.write(call, row, step); });
}

template <bool kWrite>
__global__ void shuffle_long_prefixes(const __grid_constant__ UniformCall call,
                                      PartialShuffleLayout layout) {
  for_each_item(call.rows, call.draws, [&](int64_t row, int64_t step) {
    const PartialShuffle shuffle(call.workspace, row, layout);
    kWrite ? shuffle.write(call, row, step) : shuffle.add(call, row, step);
  });
}

}  // namespace

void draw_prefix_in_block(const Context& context, const ShufflePlan& plan,
                          const UniformCall& call) {
  launch(context, shuffle_short_prefixes, plan.shuffle, call, PartialShuffleLayout(call.draws),
         plan.block_rows);
}

LinkedSwaps link_swaps(const Context& context, const ShufflePlan& plan, const UniformCall& call) {
  const PartialShuffleLayout layout(call.draws);
  require_room(call.workspace, layout);
  clear(context, plan.clear, call.workspace, call.rows, layout.cleared);
  launch(context, shuffle_long_prefixes<false>, plan.link, call, layout);
  return {layout};
}

void follow_swaps(const Context& context, const ShufflePlan& plan, const UniformCall& call,
                  const LinkedSwaps& swaps) {
  launch(context, shuffle_long_prefixes<true>, plan.shuffle, call, swaps.layout);
}

}  // namespace jaxfix::cuda
