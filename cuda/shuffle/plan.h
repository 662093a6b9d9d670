// How a call makes permutations, their prefixes, or bounded integers.
#pragma once

#include <cmath>
#include <vector>

#include "core/ops/randperm.h"
#include "cuda/platform/grid.h"
#include "cuda/shuffle/tuning.h"

namespace jaxfix::cuda {

// core/shuffle/shuffle.h defines which of the first two a whole permutation takes.
enum class ShuffleRoute {
  kBlock,        // Whole rows, in shared memory.
  kPartitioned,  // Levels of partitioning, and then each leaf in shared memory.
  kPrefixBlock,  // Fewer draws than elements, with the swaps in shared memory.
  kPrefixGrid,   // The same, with the swaps in the workspace.
};

inline constexpr int kPartitionThreads = kPartitionTile / kDigitsPerBlock;

// A thread's steps in a round: one random block has the words for them.
inline constexpr int kStepsAtOnce = 4;

// The room that a row takes in a block.
JAXFIX_INLINE uint32_t whole_steps(uint32_t size) {
  return (size + kStepsAtOnce - 1) / kStepsAtOnce * kStepsAtOnce;
}

// One level of partitioning.
struct DigitsPlan {
  PartitionGrid cuts;
  Grid count;
  Grid scan;
  Grid move;
};

struct ShufflePlan {
  Option<ShuffleRoute> route;
  std::vector<DigitsPlan> levels = {};
  Grid clear = {};
  Grid link = {};     // Of kPrefixGrid's swaps.
  Grid shuffle = {};  // Writes the result.
  int block_rows = 1;
  int capacity = 0;  // The elements that a block has room for.
};

namespace shuffle_plan {

inline Option<ShuffleRoute> choose_route(const UniformCall& call, const Device& device) {
  using R = ShuffleRoute;
  const bool whole = call.draws == call.n, partitioned = whole && Partitions(call.n).levels > 0;
  const bool swaps_fit = PartialShuffleLayout(call.draws).bytes <= device.most_shared_bytes();
  const bool has_workspace = call.draws > kShortPartialShuffle;
  return choose<R>(device.overrides,
                   {{R::kBlock, "shuffle.block", whole && !partitioned, kUsualRoute},
                    {R::kPartitioned, "shuffle.partitioned", partitioned, kUsualRoute},
                    {R::kPrefixGrid, "shuffle.prefix_grid", !whole && has_workspace, cost_if(true)},
                    {R::kPrefixBlock, "shuffle.prefix_block", !whole && swaps_fit, kUsualRoute}});
}

inline int threads_for(int64_t items) {
  return std::min<int64_t>(round_up(items, kWarp), kMaxBlockThreads);
}

// For blocks that each hold a BlockShuffle.
inline Grid block_shuffles(const Device& device, int64_t blocks, int capacity, int rows) {
  constexpr int64_t kElementBytes = 2 * sizeof(uint32_t) + 2 * sizeof(uint16_t);
  const ShuffleTuning& tuning = kShuffleTuning;
  const bool many = blocks > tuning.few_blocks * device.multiprocessors;
  const int rounds = many ? tuning.rounds_for_many_blocks : 1;
  return {blocks, threads_for(ceil_div(capacity, rounds * kStepsAtOnce)),
          capacity * kElementBytes + rows * int64_t{sizeof(Stream)}};
}

inline void plan_partitioned(const UniformCall& call, const Device& device, ShufflePlan& plan) {
  const Partitions partitions(call.n);
  int64_t segments = 1;
  for (int level = 0; level < partitions.levels; ++level) {
    const PartitionGrid cuts(call.n, segments);
    const int64_t chunks = call.rows * segments * cuts.chunks;
    segments <<= partitions.bits(level);
    plan.levels.push_back({cuts,
                           {chunks, kPartitionThreads},
                           item_grid(call.rows, segments * kWarp),
                           {chunks * cuts.parts, kPartitionThreads}});
  }
  const int64_t mean = ceil_div(call.n, segments);
  const int64_t margin = kShuffleTuning.leaf_deviations * std::sqrt(mean);
  plan.capacity = whole_steps(mean + margin);
  plan.shuffle = block_shuffles(device, call.rows * segments, plan.capacity, 1);
}

}  // namespace shuffle_plan

inline ShufflePlan plan_shuffle(const UniformCall& call, const Device& device) {
  using namespace shuffle_plan;
  const ShuffleTuning& tuning = kShuffleTuning;
  const PartialShuffleLayout swaps(call.draws);
  ShufflePlan plan{choose_route(call, device)};
  switch (plan.route.route) {
    case ShuffleRoute::kBlock:
      plan.block_rows =
          std::clamp<int64_t>(tuning.block_elements / whole_steps(call.n), 1, call.rows);
      plan.capacity = plan.block_rows * whole_steps(call.n);
      plan.shuffle = block_shuffles(device, ceil_div(call.rows, plan.block_rows), plan.capacity,
                                    plan.block_rows);
      break;
    case ShuffleRoute::kPartitioned:
      plan_partitioned(call, device, plan);
      break;
    case ShuffleRoute::kPrefixBlock:
      plan.block_rows = std::clamp<int64_t>(tuning.block_draws / call.draws, 1, call.rows);
      plan.shuffle = {ceil_div(call.rows, plan.block_rows),
                      threads_for(plan.block_rows * call.draws), plan.block_rows * swaps.bytes};
      break;
    case ShuffleRoute::kPrefixGrid:
      plan.clear = clear_grid(call.rows, swaps.cleared);
      plan.link = plan.shuffle = item_grid(call.rows, call.draws);
  }
  return plan;
}

inline Grid plan_bounded(const UniformCall& call) { return item_grid(call.rows, call.draws); }

}  // namespace jaxfix::cuda
