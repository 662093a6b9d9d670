// How a call draws with replacement. Every route gives the same draws.
#pragma once

#include "cuda/draw/tuning.h"
#include "cuda/rows/plan.h"

namespace jaxfix::cuda {

// Routes differ in which ends they keep, and where. The fewer, the more a lookup reads again.
enum class DrawRoute {
  kSharedClasses,  // Every class's, in a block's shared memory.
  kSharedRuns,     // Every run's, there.
  kSingle,         // Every tile's, for one unfiltered draw, which a whole block makes.
  kTiles,          // Every tile's, with a warp for each draw.
  kStoredRuns,     // Every run's, in the workspace.
  kStoredClasses,  // Every class's, there, with a guide.
};

// Enough to spread the cost of seeding a row's stream.
inline constexpr int kDrawsPerThread = 4;

// How the blocks of kSharedClasses share the work.
struct SharedClassesShape {
  int lane_bits;      // 2^lane_bits threads hold a distribution. A block ends with its last tile.
  int block_rows;     // Distributions in a block.
  int span;           // The classes that a search covers: a power of two, up to a tile.
  int thread_draws;   // Draws of a result row that a thread makes at once, from one seed.
  int64_t row_items;  // Such groups of draws in a result row.
};

struct DrawPlan {
  Option<DrawRoute> route;
  TilePass summarize;
  Grid scan;
  TilePass write_ends;
  Grid draw;
  uint32_t slices = 1;  // Blocks that split the lookups of the same distributions.
  SharedClassesShape shared_classes = {};
};

inline SampleLayout layout_of(const SampleCall& call) {
  // A shard has at most the lookups that the workspace was sized for, and so needs no more room.
  return {call.classes, call.lookups(), call.method, call.filters, call.workspace.row_bytes};
}

inline bool can_draw_single(const SampleCall& call) {
  const SampleLayout layout = layout_of(call);
  return call.lookups() == 1 && layout.single_draw_words > 0 && layout.tiles <= kSelfScannedTiles;
}

inline SingleDrawWords single_draw_words_of(const SampleCall& call) {
  return {{call.workspace, layout_of(call).single_draw_words},
          uint32_t(single_draw_word_count(call.filters))};
}

namespace draw_plan {

inline int shared_classes_threads(const SampleCall& call) {
  return std::max(tiles_of(call) * kWarp, kDrawTuning.small_block);
}

inline int64_t shared_classes_bytes(const SampleCall& call) {
  return padded(shared_classes_threads(call) * kRun) * sizeof(uint64_t);
}

inline int64_t shared_runs_bytes(const SampleCall& call) {
  return tiles_of(call) * (sizeof(TileRecord) + kWarp * sizeof(uint64_t));
}

inline Option<DrawRoute> choose_route(const SampleCall& call, const Device& device) {
  using R = DrawRoute;
  const DrawTuning& tuning = kDrawTuning;
  const SampleLayout layout = layout_of(call);
  const int64_t rows = call.distributions, classes = call.classes, lookups = call.lookups();
  const bool long_row = !layout.short_row;
  const bool classes_fit = layout.tiles * kWarp <= kMaxBlockThreads &&
                           shared_classes_bytes(call) <= device.most_shared_bytes();
  const bool runs_fit =
      layout.tiles <= kSelfScannedTiles && shared_runs_bytes(call) <= device.most_shared_bytes();
  const bool classes_suit = tuning.most_classes_per_shared_lookup * lookups >= classes &&
                            (lookups <= tuning.most_shared_lookups_per_class * classes ||
                             rows * lookups <= tuning.lookups_that_repay_a_guide);
  const auto time = [&](const RouteTime& route, int64_t count) {
    return route.nanoseconds(count, classes, lookups);
  };
  return choose<R>(device.overrides,
                   {{R::kSharedClasses, "draw.shared_classes", classes_fit,
                     classes_suit ? 0 : kInfinity<double>},
                    {R::kSingle, "draw.single", !call.filters && can_draw_single(call), 0},
                    {R::kTiles, "draw.tiles", long_row, time(tuning.tiles, rows)},
                    {R::kSharedRuns, "draw.shared_runs", long_row && runs_fit,
                     time(tuning.shared_runs, ceil_div(rows, device.multiprocessors))},
                    {R::kStoredRuns, "draw.stored_runs", layout.table != Table::kNone,
                     time(tuning.stored_runs, rows)},
                    {R::kStoredClasses, "draw.stored_classes", layout.table == Table::kClasses,
                     time(tuning.stored_classes, rows)}});
}

// The blocks that may split each of `groups` groups of distributions.
inline int64_t most_slices(const Device& device, int threads, int64_t groups) {
  const int64_t all = kDrawTuning.most_threads_per_multiprocessor * device.multiprocessors;
  return ceil_div(all / threads, groups);
}

inline void plan_shared_classes(const SampleCall& call, const Device& device, DrawPlan& plan) {
  const int threads = shared_classes_threads(call),
            lane_bits = bit_length((call.classes - 1) / kRun);
  const int block_rows = std::max(kDrawTuning.small_block >> lane_bits, 1);
  const int64_t groups = ceil_div(call.distributions, block_rows);
  const int64_t lookups = std::min<int64_t>(block_rows, call.distributions) * call.lookups();
  const bool plenty =
      call.draws > 1 && lookups >= 2 * threads &&
      groups * lookups >= kDrawTuning.lookups_that_fill_a_multiprocessor * device.multiprocessors;
  const int thread_draws = plenty && call.method == Method::kIndependent ? kDrawsPerThread : 1;
  plan.shared_classes = {lane_bits, block_rows, std::min(1 << bit_length(call.classes - 1), kTile),
                         thread_draws, ceil_div(call.draws, thread_draws)};
  plan.slices =
      std::min(ceil_div(lookups, threads * thread_draws), most_slices(device, threads, groups));
  plan.draw = {groups * plan.slices, threads, shared_classes_bytes(call)};
}

inline int shared_runs_threads(const SampleCall& call, const Device& device) {
  const DrawTuning& tuning = kDrawTuning;
  const int64_t at_once = std::min(device.most_shared_bytes() / shared_runs_bytes(call),
                                   ceil_div(call.distributions, device.multiprocessors));
  if (at_once >= tuning.small_blocks_at_once) return kPassThreads;
  const bool busy = tiles_of(call) > tuning.tiles_for_a_full_block ||
                    call.lookups() > tuning.lookups_for_a_full_block;
  return at_once == 1 && busy ? kMaxBlockThreads : kMaxBlockThreads / 2;
}

// For the routes whose blocks search the tiles' ends, which they scan themselves if they can.
inline void plan_search(const SampleCall& call, const Device& device, DrawPlan& plan, int threads,
                        int64_t slices) {
  const bool self_scanned = tiles_of(call) <= kSelfScannedTiles;
  if (!self_scanned) plan.scan = plan_tile_scan(call, device);
  plan.slices = slices;
  plan.draw = {call.distributions * slices, threads,
               self_scanned * tiles_of(call) * int64_t{sizeof(TileRecord)}};
}

}  // namespace draw_plan

// The tiles' ends alone serve any long row, in any workspace.
inline DrawPlan plan_draw_from_tiles(const SampleCall& call, const Device& device) {
  DrawPlan plan{
      {DrawRoute::kTiles, "draw.tiles", true, 0}, plan_tile_pass(call, device), {}, {}, {}};
  // A block that scans needs the threads, and then makes as many lookups as it can. Others are
  // small.
  const int tiles = tiles_of(call);
  const int64_t warps =
      tiles > kSelfScannedTiles
          ? std::min<int64_t>(call.lookups(), 2)
          : std::clamp<int64_t>(call.lookups(), ceil_div(tiles, kScannedByThread * kWarp),
                                kPassWarps);
  draw_plan::plan_search(call, device, plan, warps * kWarp, ceil_div(call.lookups(), warps));
  plan.draw = started_early(plan.draw, device);
  return plan;
}

inline DrawPlan plan_draw(const SampleCall& call, const Device& device) {
  using namespace draw_plan;
  DrawPlan plan{choose_route(call, device), {}, {}, {}, {}};
  const int64_t rows = call.distributions;
  switch (plan.route.route) {
    case DrawRoute::kSharedClasses:
      plan_shared_classes(call, device, plan);
      break;
    case DrawRoute::kSharedRuns:
      plan.draw = {rows, shared_runs_threads(call, device), shared_runs_bytes(call)};
      break;
    case DrawRoute::kSingle:
      plan.summarize = with_single_draw_words(plan_tile_pass(call, device), call);
      plan.draw = {rows, std::max<int>(round_up(tiles_of(call), kWarp), kTile / 2), 0, 1,
                   device.starts_early};
      break;
    case DrawRoute::kTiles:
      return plan_draw_from_tiles(call, device);
    case DrawRoute::kStoredRuns:
      plan.write_ends = plan_tile_pass(call, device);
      plan_search(call, device, plan, kPassThreads,
                  std::min(most_slices(device, kPassThreads, rows),
                           ceil_div(call.lookups(), kPassThreads)));
      break;
    case DrawRoute::kStoredClasses:
      plan.summarize = plan.write_ends = plan_tile_pass(call, device);
      plan.scan = plan_tile_scan(call, device);
      plan.write_ends.grid = started_early(plan.write_ends.grid, device);
      plan.draw =
          started_early(item_grid(rows * call.sharers, ceil_div(call.draws, kDrawsPerThread),
                                  kDrawTuning.small_block),
                        device);
  }
  return plan;
}

}  // namespace jaxfix::cuda
