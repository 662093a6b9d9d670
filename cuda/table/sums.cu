// Writes the sums of core/table/format.h.
#include "cuda/rows/records.cuh"
#include "cuda/rows/tiles.cuh"
#include "cuda/table/stages.h"

namespace jaxfix::cuda {

namespace {

// A warp for each tile, with a run in each lane. Warps whose updates share a tile write the same.
template <class T, bool kLog>
__global__ void write_tile_sums(const __grid_constant__ TableResult table,
                                const __grid_constant__ ClassList updated, bool only_updated,
                                uint32_t row_warps) {
  using Scale = ScaleFor<T, kLog>;
  release_next_launch();
  await_earlier_launch();
  for_each_item(table.distributions, int64_t{row_warps} * kWarp, [&](int64_t row, int64_t thread) {
    uint32_t tile = thread / kWarp;
    if (only_updated) {
      const int32_t index = updated.at(updated.start_of(row) + tile, table.classes);
      if (index < 0) return;
      tile = index / kTile;
    }
    const auto run = Run<T, kLog>::consecutive(table.view<T>(row), table.classes,
                                               tile * kTile + lane_id() * kRun);
    Bits<Wide<T>> top = 0;
#pragma unroll
    for (const Wide<T> x : run.value) top = max(top, stored_ordered_bits<Scale>(x));
    top = group_max(top);
    const uint64_t mass = has_mass<Scale>(top) ? run.mass(Scale(Scale::value(top), 1)) : 0;
    const uint64_t end = group_scan(mass);
    const RowSums<uint32_t> sums = table.sums_of(row);
    sums.run_ends[tile * kTileRuns + lane_id()] = end;
    if (lane_id() == kWarp - 1) sums.tiles[tile] = {end, top};
  });
}

// A block or a cluster for each row.
template <class Scale>
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    write_tile_ends(const __grid_constant__ TableResult table) {
  Cluster cluster;
  const RowSums<uint32_t> sums = table.sums_of(cluster_id());
  const int tiles = tiles_of(table), thread = cluster.warp() * kWarp + lane_id();
  await_earlier_launch();
  const RowSummary row = survey_records<Scale>(
      cluster, Settings(), table.classes > kUnshiftedClasses, [&](auto visit) {
#pragma unroll 4
        for (int t = thread; t < tiles; t += cluster.warps() * kWarp) {
          visit(in_range<Scale>(sums.tiles[t]));
        }
      });
  const RowScale<Scale> scale(row, 1);
  cluster.scan(
      tiles,
      [&](int t) -> uint64_t {
        return row.fault == Fault::kNone ? scale.mass(in_range<Scale>(sums.tiles[t])) : 0;
      },
      [&](int t, uint64_t before, uint64_t mass) { sums.tile_ends[t] = before + mass; });
  if (thread == 0) sums.store<Scale>(row);
}

}  // namespace

void sum_tiles(const Context& context, const SumsPlan& plan, const TableResult& table,
               const ClassList& updated) {
  dispatch_weighted(table, [&](auto element, auto log) {
    launch(context, write_tile_sums<decltype(element), decltype(log)::value>, plan.sum_tiles, table,
           updated, plan.only_updated, plan.row_warps);
  });
}

void scan_table(const Context& context, const SumsPlan& plan, const TableResult& table) {
  dispatch_weighted(table, [&](auto element, auto log) {
    launch(context, write_tile_ends<ScaleFor<decltype(element), decltype(log)::value>>, plan.scan,
           table);
  });
}

}  // namespace jaxfix::cuda
