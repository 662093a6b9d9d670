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

inline Signature randint_signature() {
  return {"randint", {key_port(), position_port()}, {{"drawn", indices(), {"draws"}}}, {{"n"}}};
}

inline UniformCall read_randint(const Arguments& arguments) {
  const UniformCall call{arguments.rows().count(),   arguments["n"],
                         arguments["draws"],         read_keys(arguments),
                         arguments.indices("drawn"), {}};
  require(call.n > 0 && (call.out.wide || call.n - 1 <= UINT32_MAX),
          "a positive n that the result holds");
  return call;
}

inline Signature randperm_signature() {
  Signature signature = randint_signature();
  signature.name = "randperm";
  signature.scratch = {{"own", [](const Sizes& sizes) {
                          return randperm_workspace_bytes(sizes.at("n"), sizes.at("draws"));
                        }}};
  return signature;
}

inline UniformCall read_randperm(const Arguments& arguments) {
  UniformCall call = read_randint(arguments);
  require(call.draws <= call.n && call.draws - 1 <= INT32_MAX, "at most n and at most 2^31 draws");
  call.workspace = arguments.scratch("own");
  return call;
}

// Each row of the values, in the order that randperm gives.
inline Signature permute_signature() {
  return {"permute",
          {key_port(), position_port(), {"values", {DType::kF32, DType::kS32, DType::kU32}, {"n"}}},
          {like("values", "permuted", {"n"})},
          {},
          {{"own", [](const Sizes& sizes) { return ShuffleLayout(sizes.at("n")).bytes; }}}};
}

inline UniformCall read_permute(const Arguments& arguments) {
  const int64_t rows = arguments.rows().count(), n = arguments["n"];
  require(n > kLeaf && n - 1 <= INT32_MAX, "4097 to 2^31 values");
  require(arguments.rows_of("values").count() == rows, "values for each row");
  return {rows,
          n,
          n,
          read_keys(arguments),
          {arguments.result("permuted"), false},
          arguments.scratch("own"),
          static_cast<const uint32_t*>(arguments.array("values").data)};
}

JAXFIX_DECLARE_OP(randperm, UniformCall);
JAXFIX_DECLARE_OP(randint, UniformCall);
JAXFIX_TARGET(randperm_signature(), read_randperm, randperm);
JAXFIX_TARGET(permute_signature(), read_permute, randperm);
JAXFIX_TARGET(randint_signature(), read_randint, randint);

}  // namespace jaxfix
