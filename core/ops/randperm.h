#pragma once

#include "core/base/buffers.h"
#include "core/base/op.h"
#include "core/random/keys.h"
#include "core/shuffle/shuffle.h"

namespace jaxfix {

// `draws` integers below n in each row.
struct UniformCall {
  int64_t rows;
  int64_t n;
  int64_t draws;
  Keys keys;
  Indices out;
  Workspace workspace;
  // By row. If given, a partitioned shuffle moves these words in place of their 32-bit indices.
  const uint32_t* values = nullptr;
};

inline constexpr int kPartitionTile = 8 * kDigitGroup;

// How every segment of a level is cut. A block counts a chunk, which keeps the scan short. A block
// moves only one part, about a tile, so that blocks which run together write side by side.
struct PartitionGrid {
  int chunks;
  int parts;  // In a chunk.

  PartitionGrid(int64_t n, int64_t segments) {
    const int64_t tiles = ceil_div(n, segments * kPartitionTile);
    parts = static_cast<int>(ceil_div(tiles, max<int64_t>(4096 / segments, 1)));
    chunks = static_cast<int>(ceil_div(tiles, parts));
  }
};

struct ShuffleLayout : Layout {
  int64_t values = 0, counts = 0, part_starts = 0, totals = 0, starts[2] = {};

  explicit ShuffleLayout(int64_t n) {
    const Partitions partitions(n);
    if (partitions.levels == 0) return;
    int64_t segments = 1, chunk_cells = 0, part_cells = 0;
    for (int level = 0; level < partitions.levels; ++level) {
      const PartitionGrid grid(n, segments);
      segments <<= partitions.bits(level);
      chunk_cells = max(chunk_cells, segments * grid.chunks);
      part_cells = max(part_cells, segments * grid.chunks * (grid.parts - 1));
    }
    values = reserve<uint32_t>(n);
    counts = reserve<uint32_t>(chunk_cells);
    part_starts = reserve<uint32_t>(part_cells);
    totals = reserve<uint32_t>(segments);
    for (int64_t& start : starts) start = reserve<uint32_t>(segments + 1);
  }
};

inline constexpr int kShortPartialShuffle = 2048;

struct PartialShuffleLayout : Layout {
  int64_t heads = 0, latest = 0, cleared = 0, next = 0, targets = 0;

  explicit PartialShuffleLayout(int64_t draws) {
    heads = reserve<uint32_t>(draws);
    latest = reserve<uint32_t>(draws);
    cleared = bytes;
    next = reserve<uint32_t>(draws);
    targets = reserve<uint64_t>(draws);
  }
};

inline int64_t randperm_workspace_bytes(int64_t n, int64_t draws) {
  if (draws == n) return ShuffleLayout(n).bytes;
  return draws <= kShortPartialShuffle ? 0 : PartialShuffleLayout(draws).bytes;
}

JAXFIX_DECLARE_OP(randperm, UniformCall);
JAXFIX_DECLARE_OP(randint, UniformCall);

}  // namespace jaxfix
