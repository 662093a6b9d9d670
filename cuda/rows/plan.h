// How the passes over whole rows are launched.
#pragma once

#include "core/sampling/draws.h"
#include "cuda/platform/grid.h"
#include "cuda/rows/single_draw_words.h"
#include "cuda/rows/tuning.h"

namespace jaxfix::cuda {

inline constexpr int kPassThreads = 256;
inline constexpr int kPassWarps = kPassThreads / kWarp;

// Up to here a block can scan a row's records for itself, which saves a launch.
inline constexpr int kSelfScannedTiles = 1024;
static_assert(kSelfScannedTiles * kTile <= kUnshiftedClasses);

// The records that a thread holds in a scan.
inline constexpr int kScannedByThread = kSelfScannedTiles / kPassThreads;

// Lanes write 16 consecutive sums each; the padding keeps them on different banks.
JAXFIX_INLINE constexpr int padded(int i) { return i + i / kRun; }

JAXFIX_INLINE int tiles_of(const WeightRows& rows) {
  return (rows.classes + kTile - 1) / uint64_t{kTile};
}

// A pass in which each block takes neighbouring tiles of one row, and each of its warps `turns`.
struct TilePass {
  Grid grid;
  uint32_t row_blocks = 0;
  int turns = 0;
};

inline TilePass plan_tile_pass(const WeightRows& rows, const Device& device) {
  const RowsTuning& tuning = kRowsTuning;
  const bool narrow = rows.dtype == DType::kF16 || rows.dtype == DType::kBF16;
  const int64_t tiles = tiles_of(rows);
  const int64_t most_turns = std::clamp<int64_t>(
      rows.distributions * tiles / (tuning.tiles_for_each_turn * device.multiprocessors), 1,
      narrow ? tuning.turns_of_16_bit_values : tuning.turns_of_wide_values);
  const int64_t row_blocks = ceil_div(tiles, most_turns * kPassWarps);
  return {{rows.distributions * row_blocks, kPassThreads},
          static_cast<uint32_t>(row_blocks),
          static_cast<int>(ceil_div(tiles, row_blocks * kPassWarps))};
}

// With spare blocks after its own, which have a thread for each of the rows' SingleDrawWords.
inline TilePass with_single_draw_words(TilePass pass, const FilteredRows& rows) {
  pass.grid.blocks +=
      ceil_div(rows.distributions * single_draw_word_count(rows.filters), kPassThreads);
  return pass;
}

inline Grid plan_tile_scan(const WeightRows& rows, const Device& device) {
  return started_early(
      scan_grid(device, rows.distributions, ceil_div(tiles_of(rows), kScannedByThread)), device);
}

}  // namespace jaxfix::cuda
