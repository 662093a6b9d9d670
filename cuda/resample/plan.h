// How a call resamples.
#pragma once

#include "core/ops/resample.h"
#include "cuda/resample/tuning.h"
#include "cuda/rows/plan.h"

namespace jaxfix::cuda {

enum class ResampleRoute {
  kLookups,   // Each systematic or stratified point is looked up, as an independent one is.
  kCounts,    // Each class counts those points below its end, with no search.
  kSpacings,  // The residual and multinomial methods, which are chains of long scans.
};

inline Option<ResampleRoute> choose_resampling(const SampleCall& call, const Device& device) {
  using R = ResampleRoute;
  const ResampleTuning& tuning = kResampleTuning;
  const bool spaced = uses_spacings(call.method);
  const bool dense = call.classes >= tuning.fewest_classes_to_count &&
                     call.classes <= tuning.most_classes_per_counted_draw * call.draws;
  return choose<R>(device.overrides, {{R::kLookups, "resample.lookups", !spaced, kUsualRoute},
                                      {R::kCounts, "resample.counts", !spaced, cost_if(dense)},
                                      {R::kSpacings, "resample.spacings", spaced, kUsualRoute}});
}

// A warp takes each tile, and each segment of the draws but the first.
struct StrataPlan {
  TilePass summarize;  // Left out for short rows, whose blocks make their own records.
  Grid scan;
  Grid count;
  uint32_t slices = 0;  // The blocks of a result row.
};

inline StrataPlan plan_strata(const SampleCall& call, const Device& device) {
  static_assert(kShortRow <= kPassWarps * kTile);
  const int64_t tiles = tiles_of(call), warps = tiles + (call.draws - 1) / kSegmentDraws;
  const bool self_scanned = tiles <= kSelfScannedTiles;
  StrataPlan plan;
  plan.slices = ceil_div(warps, kPassWarps);
  plan.count = {call.distributions * call.sharers * plan.slices,
                static_cast<int>(std::min<int64_t>(warps, kPassWarps) * kWarp),
                self_scanned * tiles * int64_t{sizeof(TileRecord)}};
  if (call.classes <= kShortRow) return plan;
  plan.summarize = plan_tile_pass(call, device);
  plan.count = started_early(plan.count, device);
  if (!self_scanned) plan.scan = plan_tile_scan(call, device);
  return plan;
}

// The neighbouring items that a thread scans.
inline constexpr int kScanItems = 4;
// Blocks that scan, in a multiprocessor.
inline constexpr int kScanBlocks = 4;

// A long scan takes two launches, with a block for each chunk: one sums it, and one scans it.
struct ChunkedScan {
  Grid grid;
  int chunks = 0;
};

inline ChunkedScan plan_chunked_scan(int64_t rows, int64_t length, const Device& device) {
  // Past one wave, a block takes twice as much, which spreads the cost of seeding its stream.
  const bool crowded = rows * scan_chunks(length) > kScanBlocks * device.multiprocessors;
  const int chunks = static_cast<int>(ceil_div(scan_chunks(length), crowded ? 2 : 1));
  const int64_t threads = round_up(ceil_div(length, kScanItems), kWarp);
  return {{rows * chunks, static_cast<int>(std::min<int64_t>(threads, kPassThreads))}, chunks};
}

struct SpacingPlan {
  TilePass tiles;  // Both to summarize them and to write the classes' ends.
  Grid scan;
  ChunkedScan take_copies;
  ChunkedScan draw;
  int64_t merging_threads;  // Of a row. With no copies to merge, they only mark a bad row.
  Grid merge;
};

inline SpacingPlan plan_spacings(const SampleCall& call, const Device& device) {
  const int64_t rows = call.distributions * call.sharers;
  const int64_t merging = ceil_div(call.draws, call.method == Method::kResidual ? 1 : 64);
  return {plan_tile_pass(call, device),
          plan_tile_scan(call, device),
          call.method == Method::kResidual
              ? plan_chunked_scan(call.distributions, call.classes, device)
              : ChunkedScan{},
          plan_chunked_scan(rows, call.draws + 1, device),
          merging,
          item_grid(rows, merging)};
}

}  // namespace jaxfix::cuda
