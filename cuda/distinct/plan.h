// How a call draws without replacement. Every route gives the same draws.
#pragma once

#include <vector>

#include "cuda/distinct/layouts.h"
#include "cuda/platform/grid.h"

namespace jaxfix::cuda {

enum class DistinctRoute {
  kAllPairs,  // A thread for each class compares its score with all the others.
  kBlock,     // A block for each row, in its shared memory.
  kGrid,      // Many blocks for each row, and a launch for each step.
};

struct ForecastPlan {
  Grid clear;
  Grid find_top;  // Only logits need it.
  Grid count;
  int slices = 0;  // The blocks that split a row, in those two.
  Grid choose_octave;
};

struct ListingPlan {
  Grid grid;
  uint32_t batches = 0;  // In a row.
  uint32_t batch_runs = 0;
};

// One level of partitioning. Listing the candidates counts the first.
struct CellsPlan {
  Grid count;
  Grid scan;
  Grid move;
  uint32_t tiles;  // In a row.
};

struct LeavesPlan {
  Grid grid;
  uint32_t ranks = 0;  // Those of a LeafLayout.
  uint32_t room = 0;
};

struct DistinctPlan {
  Option<DistinctRoute> route;
  Grid single_launch = {};  // Of any route but kGrid.
  ForecastPlan forecast = {};
  ListingPlan listing = {};
  std::vector<CellsPlan> levels = {};
  LeavesPlan leaves = {};
};

inline BlockRouteLayout block_route_layout(const DistinctCall& call) {
  return {static_cast<uint32_t>(call.classes),
          static_cast<uint32_t>(DistinctLayout(call.classes, call.draws).capacity),
          octave_range(call.dtype == DType::kF64, call.log).count};
}

class DistinctPlanner {
  using Route = DistinctRoute;

 public:
  DistinctPlanner(const DistinctCall& call, const Device& device)
      : call_(call),
        device_(device),
        tuning_(kDistinctTuning),
        layout_(call.classes, call.draws),
        rows_(call.distributions),
        runs_(ceil_div(call.classes, kRun)),
        most_threads_(most_block_route_threads(call.dtype == DType::kF64)) {}

  DistinctPlan plan() const {
    const Option<Route> route = choose_route();
    if (route.route == Route::kAllPairs) {
      return {route, {ceil_div(rows_, kAllPairsThreads / call_.classes), kAllPairsThreads}};
    }
    if (route.route == Route::kBlock) return {route, block_grid()};
    return {route, {}, forecast(), listing(), levels(), leaves()};
  }

 private:
  Option<Route> choose_route() const {
    const bool fits =
        runs_ <= most_threads_ && block_route_layout(call_).bytes <= device_.most_shared_bytes();
    const bool has_workspace = call_.classes > kShortRow;
    return choose<Route>(
        device_.overrides,
        {{Route::kAllPairs, "distinct.all_pairs", call_.classes <= kMostAllPairsClasses,
          cost_if(true)},
         {Route::kBlock, "distinct.block", fits, cost_if(!has_workspace || block_beats_grid())},
         {Route::kGrid, "distinct.grid", has_workspace, kUsualRoute}});
  }

  // What a block for each row leaves idle of the GPU must cost less than more launches do.
  bool block_beats_grid() const {
    const BlockRouteTime& time = tuning_.block;
    // The last winner's octave ends at between one and two times its score.
    const int64_t candidates = std::min(call_.classes, call_.draws + call_.draws / 2);
    const double idle = 1 - static_cast<double>(rows_) / device_.multiprocessors;
    return time.nanoseconds(call_.classes, candidates) * idle <=
           (layout_.levels > 0 ? time.grid_launches_with_partitions : time.grid_launches);
  }

  Grid block_grid() const {
    const int64_t helpers =
        call_.draws / (rows_ > device_.multiprocessors ? tuning_.draws_per_helper : 1);
    const bool crowded = rows_ * runs_ > device_.multiprocessors * most_threads_;
    const int64_t run_threads = ceil_div(runs_, crowded ? tuning_.runs_per_crowded_thread : 1);
    const int threads = round_up(std::min(std::max(helpers, run_threads), most_threads_), kWarp);
    return {rows_, threads, block_route_layout(call_).bytes};
  }

  ForecastPlan forecast() const {
    const int slices = std::clamp<int64_t>(tuning_.reading_blocks * device_.multiprocessors / rows_,
                                           1, ceil_div(runs_, kScoringThreads));
    const Grid sliced{rows_ * slices, kScoringThreads};
    return {clear_grid(rows_, layout_.cleared),
            call_.log ? sliced : Grid{},
            sliced,
            slices,
            {rows_, kScoringThreads}};
  }

  ListingPlan listing() const {
    const int64_t wave = kListingBlocks * device_.multiprocessors;
    const uint32_t batch_runs =
        std::clamp<int64_t>(ceil_div(runs_, std::max<int64_t>(wave / rows_, 1)),
                            tuning_.fewest_runs_in_batch, kMostRunsInBatch);
    const uint32_t batches = ceil_div(runs_, batch_runs);
    return {{rows_ * batches, kScoringThreads}, batches, batch_runs};
  }

  std::vector<CellsPlan> levels() const {
    const uint32_t tiles = ceil_div(layout_.capacity, kEntryTile);
    const Grid by_tile{rows_ * tiles, kEntryThreads};
    std::vector<CellsPlan> plans;
    for (int level = 0; level < layout_.levels; ++level) {
      const int64_t threads = ceil_div(layout_.cells(level), tuning_.cells_per_thread);
      plans.push_back(
          {level > 0 ? by_tile : Grid{}, scan_grid(device_, rows_, threads), by_tile, tiles});
    }
    return plans;
  }

  LeavesPlan leaves() const {
    const uint32_t share = 1 << kRankLeafBits,
                   ranks = layout_.levels > 0 ? share : layout_.capacity;
    // A row's only leaf gets room for every candidate, if the device has it.
    const bool whole =
        layout_.levels == 0 && LeafLayout(ranks, ranks).bytes <= device_.most_shared_bytes();
    const LeafLayout leaf(ranks, whole ? ranks : tuning_.shares_in_leaf * share);
    const int threads = std::min<int64_t>(round_up(leaf.buckets, kWarp), kEntryThreads);
    return {{rows_ * layout_.leaves(), threads, leaf.bytes}, ranks, leaf.room};
  }

  const DistinctCall& call_;
  const Device& device_;
  const DistinctTuning& tuning_;
  DistinctLayout layout_;
  int64_t rows_, runs_, most_threads_;
};

inline DistinctPlan plan_distinct(const DistinctCall& call, const Device& device) {
  return DistinctPlanner(call, device).plan();
}

}  // namespace jaxfix::cuda
