// How the search for each row's kept set is launched.
#pragma once

#include "cuda/filter/tuning.h"
#include "cuda/rows/plan.h"

namespace jaxfix::cuda {

// With more, the steps that every thread takes alike would queue for the schedulers.
inline constexpr int kFilterThreads = 512;

// A histogram's bins, and the threads that share an entry of a short list.
inline constexpr int kBinsPerThread = 2;
inline constexpr int kThreadsPerEntry = 4;

// A block's shared memory.
struct SearchLayout : Layout {
  int capacity = 0;
  int bins = 0, short_values = 0, short_amounts = 0, values = 0, classes = 0, own_classes = 0,
      records = 0;

  SearchLayout() = default;

  // For a short row, whose list needs no classes.
  SearchLayout(DType dtype, int threads, int capacity) : capacity(capacity) {
    const int value_bytes = dtype == DType::kF64 ? sizeof(double) : sizeof(float);
    bins = reserve<uint64_t>(kBinsPerThread * threads);
    short_values = reserve<uint8_t>(threads / kThreadsPerEntry * value_bytes);
    short_amounts = reserve<uint64_t>(threads / kThreadsPerEntry);
    values = reserve<uint8_t>(capacity * value_bytes);
  }

  SearchLayout(DType dtype, int capacity, int cluster_blocks, int copied_records)
      : SearchLayout(dtype, kFilterThreads, capacity) {
    classes = reserve<uint32_t>(capacity);
    own_classes = cluster_blocks > 1 ? reserve<uint32_t>(capacity) : classes;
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

// With `copies_records`, each block has room for a copy of its row's.
inline FilterPlan plan_filter(const FilteredRows& rows, const Device& device, bool copies_records) {
  const FilterTuning& tuning = device.tuning(kFilterTuning);
  const int tiles = tiles_of(rows);
  int blocks = 1;
  while (blocks < device.cluster_blocks &&
         tiles > tuning.least_tiles_per_warp * blocks * kFilterThreads / kWarp &&
         2 * blocks * rows.distributions <=
             tuning.blocks_per_multiprocessor * device.multiprocessors) {
    blocks *= 2;
  }
  const bool short_row = rows.classes <= kShortRow;
  const auto route = choose<FilterRoute>(
      device.overrides, {{FilterRoute::kCluster, "filter.cluster",
                          !short_row && device.cluster_blocks > 1, cost_if(blocks > 1)},
                         {FilterRoute::kBlock, "filter.block", true, kUsualRoute}});
  if (short_row) {
    const SearchLayout memory(rows.dtype, tiles * kWarp, rows.classes);
    return {route, {}, {rows.distributions, tiles * kWarp, memory.bytes}, memory};
  }
  blocks = route.route == FilterRoute::kCluster ? std::max(blocks, 2) : 1;
  const auto with_capacity = [&](int capacity) {
    return SearchLayout(rows.dtype, capacity, blocks, copies_records ? tiles : 0);
  };
  SearchLayout memory = with_capacity(tuning.list_capacity);
  while (memory.bytes > device.most_shared_bytes() && memory.capacity > kFilterThreads) {
    memory = with_capacity(memory.capacity / 2);
  }
  return {route,
          plan_tile_pass(rows, device),
          {rows.distributions * blocks, kFilterThreads, memory.bytes, blocks, device.starts_early},
          memory};
}

inline void print(std::ostream& out, const FilterPlan& plan) {
  print(out, plan.route);
  print(out, "survey", plan.survey.grid);
  print(out, "search", plan.search);
}

}  // namespace jaxfix::cuda
