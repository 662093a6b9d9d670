// Writes the weights and sums of core/table/format.h.
#include <vector>

#include "cpu/rows/masses.h"
#include "cpu/table/stages.h"

namespace jaxfix::cpu {
namespace {

template <class Scale, class T>
void sum_tile(Tile<T> tile, TileRecord& record, uint64_t* __restrict run_ends) {
  Bits<Wide<T>> top = 0;
  for (int i = 0; i < tile.size; ++i)
    top = max(top, stored_ordered_bits<Scale>(widen(tile.values[i])));
  const TileScale<Scale> scale(top, 1);
  const int size = has_mass<Scale>(top) ? tile.size : 0, runs = ceil_div(size, kRun);
  uint64_t masses[kTile], end = 0;
  for (int i = 0; i < size; ++i) masses[i] = to_mass(scale.relative(widen(tile.values[i])));
  std::fill(masses + size, masses + runs * kRun, 0);
  for (int run = 0; run < runs; ++run) {
    for (int i = 0; i < kRun; ++i) end += masses[run * kRun + i];
    run_ends[run] = end;
  }
  std::fill(run_ends + runs, run_ends + kTileRuns, end);
  record = {end, top};
}

// Each once, in the order first named.
std::vector<int32_t> tiles_named(const ClassList& list, int64_t row, int64_t classes) {
  std::vector<bool> seen(ceil_div(classes, kTile));
  std::vector<int32_t> tiles;
  const int64_t start = list.start_of(row);
  for (int64_t i = 0; i < list.count; ++i) {
    const int32_t index = list.at(start + i, classes);
    if (index < 0 || seen[index / kTile]) continue;
    seen[index / kTile] = true;
    tiles.push_back(index / kTile);
  }
  return tiles;
}

}  // namespace

void write_updates(const TableSetCall& call, int64_t row) {
  dispatch_float(call.dtype, [&](auto element) {
    using T = decltype(element);
    T* weights = static_cast<T*>(call.new_weights) + row * call.classes;
    const T* values = call.values.as<T>() + call.values.rows(row) * call.list.count;
    const int64_t start = call.list.start_of(row);
    for (int64_t i = 0; i < call.list.count; ++i) {
      const int32_t index = call.list.at(start + i, call.classes);
      if (index >= 0) weights[index] = values[i];
    }
  });
}

void sum_tiles(const Context& context, const TableResult& table, int64_t row,
               const ClassList* updated) {
  const bool all = !updated || table.classes <= kTile;
  const auto named = all ? std::vector<int32_t>{} : tiles_named(*updated, row, table.classes);
  const int64_t count = all ? ceil_div(table.classes, kTile) : named.size();
  const RowSums<uint32_t> sums = table.sums_of(row);
  dispatch_weighted(table, [&](auto element, auto log) {
    using T = decltype(element);
    const Row<T> values = row_of<T>(table, row);
    parallel_for(context, count, kGrain / kTile, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t tile = all ? i : named[i];
        sum_tile<ScaleFor<T, decltype(log)::value>>(values.tile(tile), sums.tiles[tile],
                                                    sums.run_ends + tile * kTileRuns);
      }
    });
  });
}

void scan_table(const TableResult& table, int64_t row) {
  const RowSums<uint32_t> sums = table.sums_of(row);
  const int64_t tiles = ceil_div(table.classes, kTile);
  Scratch<uint64_t> scratch;
  uint64_t* __restrict ordered_tops = scratch.reserve(tiles);
  dispatch_weighted(table, [&](auto element, auto log) {
    using Scale = ScaleFor<decltype(element), decltype(log)::value>;
    uint64_t top = 0;
    for (int64_t t = 0; t < tiles; ++t) {
      const TileRecord record = in_range<Scale>(sums.tiles[t]);
      sums.tile_ends[t] = record.mass;
      ordered_tops[t] = record.ordered_top;
      top = max(top, record.ordered_top);
    }
    const RowSummary summary =
        scan_tiles<Scale>({ordered_tops, top}, table.classes, {}, sums.tile_ends);
    if (summary.fault != Fault::kNone) std::fill_n(sums.tile_ends, tiles, 0);
    sums.store<Scale>(summary);
  });
}

}  // namespace jaxfix::cpu
