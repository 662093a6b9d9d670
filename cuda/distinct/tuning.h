#pragma once

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

// Compiled into the kernels, and so the same for every device.

// Comparing all pairs is quadratic, and beats a histogram's set-up only up to here.
inline constexpr int kMostAllPairsClasses = 64;
inline constexpr int kAllPairsThreads = 256;

// A thread estimates a whole run in registers, of which float64 takes twice as many.
constexpr int most_block_route_threads(bool float64) { return float64 ? 512 : 1024; }

// Of the kernels that read a long row.
inline constexpr int kScoringThreads = 256;
// Blocks that list candidates, in a multiprocessor. More would spill the exact scores' registers.
inline constexpr int kListingBlocks = 4;
// Such a block keeps its picked runs in static shared memory.
inline constexpr int kMostRunsInBatch = 2048;

// Of the kernels that read entries. A tile of them fills most of the static shared memory.
inline constexpr int kEntryThreads = 512;
inline constexpr int kEntriesPerThread = 8;
inline constexpr int kEntryTile = kEntryThreads * kEntriesPerThread;

// Smaller buckets take longer to scan, and larger ones to put in order.
inline constexpr int kRanksInBucket = 2;

// One block's nanoseconds for a row, and what the several launches of distinct.grid add. Fitted to
// float32 weights on an H100.
struct BlockRouteTime {
  double per_class = 0.333;
  double per_candidate = 2.7;
  double grid_launches = 10000;
  double grid_launches_with_partitions = 19000;

  double nanoseconds(int64_t classes, int64_t candidates) const {
    return per_class * classes + per_candidate * candidates;
  }
};

// Measured on an H100. Every GPU takes these values.
struct DistinctTuning {
  BlockRouteTime block;
  // Threads past a row's runs help with its candidates. Where other rows want the multiprocessor,
  // there is one for so many draws; otherwise one for each.
  int draws_per_helper = 8;
  // Where rows fill the GPU, a thread takes so many runs, which halves the threads that repeat the
  // block's scans. With more, shared memory leaves a multiprocessor too few warps.
  int runs_per_crowded_thread = 2;

  // The blocks for each multiprocessor that read long rows. Each adds a histogram to its row's.
  int reading_blocks = 4;
  // Blocks that list candidates come in one wave, but take at least so many runs, to repay their
  // set-up.
  int fewest_runs_in_batch = 64;
  // A thread of the scan over cells keeps so many in registers.
  int cells_per_thread = 4;
  // The forecast is linear within an octave, so a leaf can get several times its share. Shared
  // memory has room for so many shares, and a fuller leaf is ordered in the workspace.
  int shares_in_leaf = 2;
};

inline constexpr DistinctTuning kDistinctTuning;

}  // namespace jaxfix::cuda
