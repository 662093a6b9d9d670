// How the search for each row's kept set is launched.
#pragma once

#include "cuda/filter/tuning.h"
#include "cuda/rows/plan.h"

namespace jaxfix::cuda {

// The search needs 128 registers a thread, so a multiprocessor holds one large block or two small.
inline constexpr int kMostFilterThreads = 512;
inline constexpr int kLeastFilterThreads = 256;

inline constexpr int kBinsPerThread = 2;
// Comparing all pairs of more logits takes longer than a histogram.
inline constexpr int kShortListCapacity = 256;

// A block's shared memory.
struct SearchLayout : Layout {
  uint32_t capacity = 0;
  int bins = 0, short_values = 0, short_amounts = 0, values = 0, indices = 0, records = 0;
  uint32_t tiles_for_one_block = 0;

  SearchLayout() = default;

  // For a short row, whose list is in order.
  SearchLayout(DType dtype, int threads, int capacity) : capacity(capacity) {
    const int value_bytes = dtype == DType::kF64 ? sizeof(double) : sizeof(float);
    bins = reserve<uint64_t>(kBinsPerThread * threads + 1);  // The last takes what no bin does.
    short_values = reserve<uint8_t>(std::min(threads, kShortListCapacity) * value_bytes);
    short_amounts = reserve<uint64_t>(std::min(threads, kShortListCapacity));
    values = reserve<uint8_t>(capacity * value_bytes);
  }

  SearchLayout(DType dtype, int threads, int capacity, int copied_records)
      : SearchLayout(dtype, threads, capacity) {
    indices = reserve<uint32_t>(capacity);
    records = reserve<TileRecord>(copied_records);
  }
};

// What searches one row.
enum class FilterRoute { kCluster, kBlock };

struct FilterPlan {
  Option<FilterRoute> route;
  TilePass survey;  // None for short rows.
  Grid search;
  SearchLayout memory;
};

// The largest of which the GPU runs so many at once, at one block to a multiprocessor.
inline int largest_cluster(int64_t clusters, const Device& device) {
  const FilterTuning& tuning = kFilterTuning;
  const int groups = std::max(device.multiprocessors / tuning.largest_gpc, 1);
  const int blocks = tuning.smallest_gpc / ceil_div(clusters, groups);
  const int pairs = 2 * clusters <= device.multiprocessors ? 2 : 1;  // Those fit any GPC.
  return std::min(std::max(blocks, pairs), device.cluster_blocks);
}

// For rows of any length that are surveyed. With `copies_records`, each block has room for a copy
// of its row's.
inline FilterPlan plan_long_rows(const FilteredRows& rows, const Device& device,
                                 bool copies_records) {
  const FilterTuning& tuning = kFilterTuning;
  const int tiles = tiles_of(rows);
  const bool filtered = rows.filters != 0;
  // Two small blocks save a wave, but make its slowest row take twice as long. Under top-k few are.
  const int waves = rows.filters & kHasTopK ? 1 : tuning.waves_that_hide_a_slow_row;
  const bool paired = rows.distributions > waves * device.multiprocessors;
  const int64_t in_one_wave =
      kMostFilterThreads / kWarp * device.multiprocessors / rows.distributions;
  const int threads = !filtered
                          ? std::clamp<int64_t>(in_one_wave, 1, tuning.unfiltered_warps) * kWarp
                      : paired ? kLeastFilterThreads
                               : kMostFilterThreads;
  int blocks = filtered ? largest_cluster(rows.distributions, device) : 1;
  blocks = std::min<int>(blocks, ceil_div(tiles, tuning.least_tiles_per_warp * threads / kWarp));
  const auto route = choose<FilterRoute>(
      device.overrides,
      {{FilterRoute::kCluster, "filter.cluster", device.cluster_blocks > 1, cost_if(blocks > 1)},
       {FilterRoute::kBlock, "filter.block", true, kUsualRoute}});
  blocks = route.route == FilterRoute::kCluster ? std::max(blocks, 2) : 1;
  const auto with_capacity = [&](int capacity) {
    return SearchLayout(rows.dtype, threads, capacity, copies_records ? tiles : 0);
  };
  SearchLayout memory = with_capacity(filtered ? tuning.list_capacity : 0);
  while (memory.bytes > device.most_shared_bytes() && memory.capacity > kMostFilterThreads) {
    memory = with_capacity(memory.capacity / 2);
  }
  memory.tiles_for_one_block = tuning.tiles_for_one_block;
  return {route,
          plan_tile_pass(rows, device),
          {rows.distributions * blocks, threads, memory.bytes, blocks, device.starts_early},
          memory};
}

inline FilterPlan plan_filter(const FilteredRows& rows, const Device& device) {
  if (rows.classes > kShortRow) return plan_long_rows(rows, device, false);
  const int threads = tiles_of(rows) * kWarp;
  const SearchLayout memory(rows.dtype, threads, rows.classes);
  const auto route = choose<FilterRoute>(
      device.overrides, {{FilterRoute::kBlock, "filter.block", true, kUsualRoute}});
  return {route, {}, {rows.distributions, threads, memory.bytes}, memory};
}

// top_logprobs filters by a top-k of its own.
inline FilterPlan plan_ranking(FilteredRows rows, const Device& device) {
  rows.filters = kHasTopK;
  return plan_long_rows(rows, device, false);
}

}  // namespace jaxfix::cuda
