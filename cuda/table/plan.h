// How a table is built, updated and drawn from.
#pragma once

#include "core/table/calls.h"
#include "cuda/rows/plan.h"
#include "cuda/table/tuning.h"

namespace jaxfix::cuda {

inline Grid warp_grid(int64_t rows, int64_t length) { return item_grid(rows, length * kWarp); }

// A warp sums each tile, or only the tile of each update.
struct SumsPlan {
  bool only_updated;
  uint32_t row_warps;
  Grid sum_tiles;
  Grid scan;
};

inline SumsPlan plan_table_sums(const WeightRows& rows, int64_t updates, const Device& device) {
  const bool only_updated = updates > 0 && updates < tiles_of(rows);
  const uint32_t row_warps = only_updated ? updates : tiles_of(rows);
  SumsPlan plan{only_updated, row_warps, warp_grid(rows.distributions, row_warps),
                plan_tile_scan(rows, device)};
  plan.sum_tiles.starts_early = updates > 0 && device.starts_early;
  return plan;
}

// The last update of each class is found either by comparing, or by hashing.
struct SetPlan {
  Grid compare;
  Grid clear_slots;
  Grid claim_slots;
  Grid write_claimed;
  SumsPlan sums;
};

inline SetPlan plan_table_set(const WeightRows& rows, int64_t updates, const Device& device) {
  const SetLayout layout(updates);
  SetPlan plan{};
  if (layout.slots == 0) {
    plan.compare = warp_grid(rows.distributions, updates);
  } else {
    plan.clear_slots = clear_grid(rows.distributions, layout.bytes);
    plan.claim_slots = item_grid(rows.distributions, updates);
    plan.write_claimed = item_grid(rows.distributions, layout.slots);
  }
  plan.sums = plan_table_sums(rows, updates, device);
  return plan;
}

// A thread for each draw.
inline Grid plan_table_draws(int64_t rows, int64_t draws, const Device& device) {
  const int threads =
      std::min<int64_t>(round_up(ceil_div(rows * draws, device.multiprocessors), kWarp),
                        kTableTuning.most_drawing_threads);
  return {ceil_div(rows * draws, threads), threads};
}

inline Grid plan_table_probabilities(int64_t rows, int64_t count) { return item_grid(rows, count); }

}  // namespace jaxfix::cuda
