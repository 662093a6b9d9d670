// How the tiers of core/counts/tiers.h are launched: a block takes a few neighbouring trees.
#pragma once

#include "core/counts/tiers.h"
#include "cuda/counts/tuning.h"
#include "cuda/platform/grid.h"

namespace jaxfix::cuda {

inline constexpr int kMostForestThreads = 512;
inline constexpr int kMostForestTrees = 256;

// What a block keeps of each tree, beside its nodes.
struct PlantedTree : Tree {
  Stream stream;
  const void* first_leaf_address;
};

// A tier's launches, up and down alike.
struct ForestPass {
  Tier tier;
  Grid grid;
  int block_trees;
};

struct CountsPlan {
  Tiers tiers;
  ForestPass passes[std::extent_v<decltype(Tiers::tier)>];
};

inline ForestPass plan_forest_pass(const Tier& tier, int64_t rows, const Device& device) {
  const CountsTuning& tuning = kCountsTuning;
  const int64_t trees = rows * tier.trees, few = tuning.few_blocks * device.multiprocessors;
  const int most_trees = std::clamp(tuning.block_leaves >> tier.height, 1, kMostForestTrees);
  const int block_trees = std::clamp<int64_t>(ceil_div(trees, few), 1, most_trees);
  const int64_t blocks = ceil_div(trees, block_trees), leaves = block_trees << tier.height;
  const int64_t sharers = ceil_div(blocks, device.multiprocessors);
  const int most_threads =
      blocks > few ? tuning.threads_of_many_blocks : kMostForestThreads / sharers;
  const int threads = round_up(std::min<int64_t>(ceil_div(leaves, 2), most_threads), kWarp);
  const int64_t shared_bytes = 2 * leaves * sizeof(double) + block_trees * sizeof(PlantedTree);
  return {tier, {blocks, threads, shared_bytes}, block_trees};
}

inline CountsPlan plan_counts(const WeightRows& rows, const Device& device) {
  CountsPlan plan{Tiers(rows.classes), {}};
  for (int i = 0; i < plan.tiers.count; ++i) {
    plan.passes[i] = plan_forest_pass(plan.tiers.tier[i], rows.distributions, device);
  }
  return plan;
}

}  // namespace jaxfix::cuda
