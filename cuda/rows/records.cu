#include "cuda/rows/records.cuh"
#include "cuda/rows/tile_pass.cuh"

namespace jaxfix::cuda {

namespace {

template <class T, bool kLog>
__global__ void __launch_bounds__(kPassThreads, kResidentPassBlocks<T>)
    write_records(const TilePass pass, PerRow<TileRecord> out,
                  const __grid_constant__ FilteredRows rows,
                  const __grid_constant__ WordsToMake words) {
  release_next_launch();
  if (made_words(pass, words, rows.distributions)) return;
  const int64_t distribution = row_of_block(pass);
  const Slope<Wide<T>> slope(kLog ? Settings(rows, distribution).temperature : 1);
  TileRecord* records = out.of(distribution);
  for_each_run<kLog>(pass, rows.view<T>(distribution), rows.classes,
                     [&](int tile, const Run<T, kLog>& run) {
                       const TileRecord record = run.summarize(slope);
                       if (lane_id() == 0) records[tile] = record;
                     });
}

template <class Scale>
__global__ void __launch_bounds__(kMaxBlockThreads)
    scan_records(const TileEnds out, const __grid_constant__ FilteredRows rows) {
  release_next_launch();
  Cluster cluster;
  TileRecord* records = out.records.of(cluster_id());
  const int tiles = tiles_of(rows);
  const Settings settings(rows, cluster_id());
  const bool may_shift = rows.classes > kUnshiftedClasses;
  await_earlier_launch();
  RowSummary row;
  if (tiles <= kScannedByThread * kWarp * cluster.warps()) {
    RecordsInRegisters<Scale, kScannedByThread> thread_records(cluster, records, tiles);
    thread_records.scan(cluster, settings, may_shift);
    thread_records.write_ends(records);
    row = thread_records.row;
  } else {
    row = scan_many_records<Scale>(cluster, settings, may_shift, records, tiles);
  }
  if (cluster.warp() == 0 && lane_id() == 0) *out.summaries.of(cluster_id()) = row;
}

}  // namespace

TileMasses summarize_tiles(const Context& context, const TilePass& pass, const FilteredRows& rows,
                           PerRow<TileRecord> records, const WordsToMake& words) {
  dispatch_maskable(rows, [&](auto element, auto log) {
    launch(context, write_records<decltype(element), decltype(log)::value>, pass.grid, pass,
           records, rows, words);
  });
  return {records};
}

TileEnds scan_tiles(const Context& context, const Grid& grid, const FilteredRows& rows,
                    const TileMasses& masses, PerRow<RowSummary> summaries) {
  const TileEnds ends{masses.records, summaries, static_cast<bool>(grid)};
  dispatch_weighted(rows, [&](auto element, auto log) {
    launch(context, scan_records<ScaleFor<decltype(element), decltype(log)::value>>, grid, ends,
           rows);
  });
  return ends;
}

}  // namespace jaxfix::cuda
