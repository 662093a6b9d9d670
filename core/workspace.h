// The layout of each CUDA workspace, in bytes from the start of a row's share.
//
// Exported programs store these sizes, so a target may never come to need more. They do not depend
// on the GPU, and a shard or a smaller batch never needs more for a row than the whole did.
#pragma once

#include "core/filters.h"
#include "core/resample.h"
#include "core/shuffle.h"

namespace jaxfix {

struct Layout {
  int64_t bytes = 0;

  template <class T>
  JAXFIX_INLINE int64_t reserve(int64_t count) {
    const int64_t offset = bytes;
    bytes += round_up(count * static_cast<int64_t>(sizeof(T)), 16);
    return offset;
  }
};

// Rows up to this long are handled by one block, in shared memory.
inline constexpr int kShortRow = 4096;
static_assert(kShortRow <= kMostClassesWithoutTrials);

// A long scan is cut into at most this many chunks, each with a sum.
JAXFIX_INLINE int64_t scan_chunks(int64_t length) {
  return min<int64_t>(ceil_div(length, 1024), 1024);
}

// What the filters leave for the kernels that draw.
struct FilterState {
  double floor;
  uint64_t trial_words[kTrials];
  uint64_t sums[kTrials + 1];  // Of top-p's masses above each trial's logit, and of all.
};

// The classes that a bucket of points can draw. One load fetches both.
struct alignas(8) GuideBucket {
  uint32_t first;
  uint32_t last;
};

// A tile is cut into runs, each of which one thread takes.
inline constexpr int kRun = 16;

// What a long row has room to store the ends of. Each has room for those before it too.
enum class Table { kNone, kRuns, kClasses };

// For one distribution, from which `lookups` draws are made in all.
struct SampleLayout : Layout {
  bool short_row;
  Table table;
  int guide_bits;
  int64_t tiles;
  int64_t filter = 0, summary = 0, word = 0, records = 0, ends = 0, guide = 0;
  int64_t copies = 0, residual_ends = 0, chunk_sums = 0;

  SampleLayout(int64_t classes, int64_t lookups, Method method, bool filtered)
      : short_row(classes <= kShortRow && !uses_spacings(method)),
        table(short_row ? Table::kNone : table_for(classes, lookups, method)),
        // About four classes to a bucket, and no more buckets than lookups.
        guide_bits(max(min(bit_length(classes - classes / 32) - 2, bit_length(lookups) - 1), 1)),
        tiles(ceil_div(classes, kTile)) {
    if (filtered) filter = short_row ? reserve<double>(1) : reserve<FilterState>(1);
    if (short_row) return;
    summary = reserve<uint8_t>(sizeof(RowSummary) + sizeof(uint64_t));
    word = summary + sizeof(RowSummary);  // Of a lone draw.
    records = reserve<TileRecord>(tiles);
    if (table == Table::kRuns) ends = reserve<uint64_t>(tiles * (kTile / kRun));
    if (table != Table::kClasses) return;
    ends = reserve<uint64_t>(classes);
    guide = reserve<GuideBucket>(int64_t{1} << guide_bits);
    if (method != Method::kResidual) return;
    copies = reserve<uint32_t>(classes);
    residual_ends = reserve<uint64_t>(classes);
    chunk_sums = reserve<uint64_t>(scan_chunks(classes));
  }

 private:
  // Up to one draw for every four tiles, reading those again costs little more than a table.
  static Table table_for(int64_t classes, int64_t lookups, Method method) {
    if (uses_spacings(method) || lookups > classes / 3) return Table::kClasses;
    return lookups > max<int64_t>(classes / (4 * kTile), 256) ? Table::kRuns : Table::kNone;
  }
};

// For one result row.
struct TrialLayout : Layout {
  TrialLayout(int64_t classes, int filters) {
    if (may_have_trials(filters) && classes > kMostClassesWithoutTrials) reserve<int32_t>(kTrials);
  }
};

// For one result row.
struct SpacingLayout : Layout {
  int64_t chunk_sums = 0, open_draws = 0;

  JAXFIX_INLINE SpacingLayout(int64_t draws, Method method) {
    if (uses_spacings(method)) chunk_sums = reserve<uint64_t>(scan_chunks(draws + 1));
    if (method == Method::kResidual) open_draws = reserve<uint32_t>(draws);
  }
};

struct RaceHeader {
  uint64_t top_rank;
  uint32_t last_octave;
  uint32_t listed;  // Candidates, with any that found no room.
};

inline constexpr int kMaxRaceOctaves = 2176;

// Many candidates are partitioned by their expected ranks, in levels, into leaves of
// 2^kRaceLeafBits ranks. A rigged build makes small rows take the paths of the largest.
inline constexpr int kRaceLeafBits = kRigged ? 6 : 11;
inline constexpr int kRaceDigitBits = kRigged ? 4 : 9;
inline constexpr int kMaxRaceLevels = ceil_div(31 - kRaceLeafBits, kRaceDigitBits);

struct RaceLayout : Layout {
  // Candidates are those within an octave of the last draw's score, so at most twice the draws on
  // average, and the one class in 2^23 whose score has no estimate. More is as likely as guessing
  // a 128-bit key. Those past the room would be left out of the race. Rigged words leave one class
  // in 8 with no estimate.
  uint32_t capacity;
  int levels = 0;
  int digit_bits = 0;
  uint32_t borrowed = 0;  // The spare list starts in the row's result, which saves that much room.
  uint32_t stretch = 0;   // Trailing logits are counted by so many classes.
  int64_t header = 0, octaves = 0, trailing = 0, cursors[kMaxRaceLevels] = {}, cleared = 0;
  int64_t run_octaves = 0, list = 0, spare = 0;

  RaceLayout(int64_t classes, int64_t draws)
      : capacity(min(classes, 3 * draws + 256 + (classes >> (kRigged ? 2 : 21)))) {
    if (classes <= kShortRow) return;
    if (capacity > 4 << kRaceLeafBits) {
      const int bits = bit_length(capacity - 1) - kRaceLeafBits;
      levels = ceil_div(bits, kRaceDigitBits);
      digit_bits = ceil_div(bits, levels);
      borrowed = (draws - 1) / 2;
    }
    header = reserve<RaceHeader>(1);
    octaves = reserve<uint32_t>(kMaxRaceOctaves + 1);
    stretch = round_up(ceil_div(classes, scan_chunks(classes)), kRun);
    trailing = reserve<uint32_t>(scan_chunks(classes));
    for (int level = 0; level < levels; ++level) cursors[level] = reserve<uint32_t>(cells(level));
    cleared = bytes;
    run_octaves = reserve<uint16_t>(ceil_div(classes, kRun));
    list = reserve<uint64_t>(capacity);
    // In the end it holds a 32-bit word for each candidate of an oversize leaf.
    spare = levels > 0 ? reserve<uint64_t>(capacity - borrowed) : reserve<uint32_t>(capacity);
  }

  // A level's cells each span 2^cell_bits ranks. The last level's are the leaves.
  JAXFIX_INLINE int cell_bits(int level) const {
    return kRaceLeafBits + (levels - 1 - level) * digit_bits;
  }
  JAXFIX_INLINE uint32_t cells(int level) const { return ((capacity - 1) >> cell_bits(level)) + 1; }
  JAXFIX_INLINE uint32_t leaves() const { return levels > 0 ? cells(levels - 1) : 1; }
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

}  // namespace jaxfix
