#include "cuda/rows/end_table.cuh"
#include "cuda/rows/tile_pass.cuh"

namespace jaxfix::cuda {

namespace {

template <class T, bool kLog>
__global__ void __launch_bounds__(kPassThreads)
    write_ends(const TilePass pass, const __grid_constant__ FilteredRows rows,
               const Cutoffs cutoffs, const TileEnds tiles, const GuidedEnds out, bool as_masses) {
  __shared__ uint64_t staged[padded(kPassThreads * kRun)];  // So that the stores coalesce.
  const int64_t distribution = row_of_block(pass);
  release_next_launch();
  await_earlier_launch();
  const RowSummary row = *tiles.summaries.of(distribution);
  const float temperature = Settings(rows, distribution).temperature;
  const RowScale<ScaleFor<T, kLog>> scale(row, temperature);
  const auto cutoff = cutoffs.of<ScaleFor<T, kLog>>(distribution);
  const EndTable table(out, distribution);
  for_each_tile(pass, tiles_of(rows), [&](int tile, bool) {
    const int64_t first = int64_t{tile} * kTile;
    const auto run = Run<T, kLog>::kept(rows.view<T>(distribution), rows.classes,
                                        first + lane_id() * kRun, cutoff);
    const TileRecord* record = tiles.records.of(distribution) + tile;
    const uint64_t ordered_top = record->ordered_top, start = tile > 0 ? record[-1].mass : 0;
    if (row.fault != Fault::kNone) return;
    const double factor = scale.factor(ordered_top);
    uint64_t sums[kRun];
    run.running_sums(ordered_top, temperature, sums);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      staged[threadIdx.x * (kRun + 1) + i] = start + rescale(sums[i], factor);
    }
    __syncwarp();
    uint64_t* ends = out.ends.of(distribution) + first;
    const int size = static_cast<int>(min<int64_t>(rows.classes - first, kTile));
#pragma unroll 2
    for (int i = lane_id(); i < kTile; i += kWarp) {
      const int at = warp_id() * kTile + i;
      const uint64_t before = i > 0 ? staged[padded(at - 1)] : start, end = staged[padded(at)];
      if (i < size) ends[i] = as_masses ? end - before : end;
      if (out.guide) table.set_edges(first + i, before, end);
    }
    __syncwarp();
  });
}

void launch_ends(const Context& context, const TilePass& pass, const FilteredRows& rows,
                 const Cutoffs& cutoffs, const TileEnds& tiles, const GuidedEnds& out,
                 bool as_masses) {
  dispatch_maskable(rows, [&](auto element, auto log) {
    launch(context, write_ends<decltype(element), decltype(log)::value>, pass.grid, pass, rows,
           cutoffs, tiles, out, as_masses);
  });
}

}  // namespace

GuidedEnds write_class_ends(const Context& context, const TilePass& pass, const FilteredRows& rows,
                            const Cutoffs& cutoffs, const TileEnds& tiles, PerRow<uint64_t> ends,
                            PerRow<uint32_t> guide, uint32_t edges) {
  const GuidedEnds out{{ends, tiles.summaries, static_cast<uint32_t>(rows.classes)}, guide, edges};
  launch_ends(context, pass, rows, cutoffs, tiles, out, false);
  return out;
}

ClassMasses write_class_masses(const Context& context, const TilePass& pass,
                               const FilteredRows& rows, const TileEnds& tiles,
                               PerRow<uint64_t> masses) {
  const uint32_t classes = rows.classes;
  launch_ends(context, pass, rows, {}, tiles, {{masses, tiles.summaries, classes}, {}, 0}, true);
  return {masses, tiles.summaries, classes};
}

}  // namespace jaxfix::cuda
