#include "cuda/rows/end_table.cuh"
#include "cuda/rows/tile_pass.cuh"

namespace jaxfix::cuda {

namespace {

template <class T, bool kLog>
__global__ void __launch_bounds__(kPassThreads)
    write_ends(const TilePass pass, const __grid_constant__ FilteredRows rows,
               const Cutoffs cutoffs, const TileEnds tiles, PerRow<uint64_t> out, bool as_masses) {
  __shared__ uint64_t staged[padded(kPassThreads * kRun)];  // So that the stores coalesce.
  take_turn_in_chain();
  const int64_t distribution = row_of_block(pass);
  const RowSummary row = *tiles.summaries.of(distribution);
  const float temperature = Settings(rows, distribution).temperature;
  const RowScale<ScaleFor<T, kLog>> scale(row, temperature);
  const auto cutoff = cutoffs.of<ScaleFor<T, kLog>>(distribution);
  for_each_tile(pass, tiles_of(rows), [&](int tile, bool) {
    const int64_t first = int64_t{tile} * kTile;
    const auto run = Run<T, kLog>::kept(rows.weights_of<T>(distribution), rows.classes,
                                        first + lane_id() * kRun, cutoff);
    const TileRecord* record = tiles.records.of(distribution) + tile;
    const uint64_t top_rank = record->top_rank, start = tile > 0 ? record[-1].mass : 0;
    if (row.fault != Fault::kNone) return;
    const double factor = scale.factor(top_rank);
    uint64_t sums[kRun];
    run.running_sums(top_rank, temperature, sums);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      staged[threadIdx.x * (kRun + 1) + i] = start + rescale(sums[i], factor);
    }
    __syncwarp();
    uint64_t* ends = out.of(distribution) + first;
    const int size = static_cast<int>(min<int64_t>(rows.classes - first, kTile));
#pragma unroll 4
    for (int i = lane_id(); i < size; i += kWarp) {
      const int at = warp_id() * kTile + i;
      ends[i] = staged[padded(at)] - (!as_masses ? 0 : i > 0 ? staged[padded(at - 1)] : start);
    }
    __syncwarp();
  });
}

__global__ void __launch_bounds__(kPassThreads)
    write_edges(const GuidedEnds ends, uint32_t row_blocks) {
  // A thread sets a few edges itself, and leaves a class with more to the whole block.
  constexpr uint32_t kFewEdges = 16;
  __shared__ uint32_t heavy[kGuideClasses];
  __shared__ int heavy_count;
  take_turn_in_chain();
  const int64_t distribution = blockIdx.x / row_blocks;
  if (ends.summaries.of(distribution)->fault != Fault::kNone) return;
  const EndTable table(ends, distribution);
  if (threadIdx.x == 0) heavy_count = 0;
  const uint32_t first = blockIdx.x % row_blocks * kGuideClasses + threadIdx.x;
  EndTable::Edges own[kGuideClasses / kPassThreads] = {};
#pragma unroll
  for (int i = 0; i < kGuideClasses / kPassThreads; ++i) {
    if (first + i * kPassThreads < ends.classes)
      own[i] = table.edges_under(first + i * kPassThreads);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kGuideClasses / kPassThreads; ++i) {
    const uint32_t index = first + i * kPassThreads;
    if (own[i].end - own[i].begin > kFewEdges) {
      heavy[atomicAdd(&heavy_count, 1)] = index;
      continue;
    }
#pragma unroll 1
    for (uint32_t edge = own[i].begin; edge < own[i].end; ++edge) table.set_edge(edge, index);
  }
  __syncthreads();
  for (int i = 0; i < heavy_count; ++i) {
    const EndTable::Edges edges = table.edges_under(heavy[i]);
    for (uint32_t edge = edges.begin + threadIdx.x; edge < edges.end; edge += kPassThreads) {
      table.set_edge(edge, heavy[i]);
    }
  }
}

}  // namespace

ClassEnds write_class_ends(const Context& context, const TilePass& pass, const FilteredRows& rows,
                           const Cutoffs& cutoffs, const TileEnds& tiles, PerRow<uint64_t> ends) {
  dispatch_weighted(rows, [&](auto element, auto log) {
    launch(context, write_ends<decltype(element), decltype(log)::value>, pass.grid, pass, rows,
           cutoffs, tiles, ends, false);
  });
  return {ends, tiles.summaries, static_cast<uint32_t>(rows.classes)};
}

ClassMasses write_class_masses(const Context& context, const TilePass& pass,
                               const FilteredRows& rows, const TileEnds& tiles,
                               PerRow<uint64_t> masses) {
  dispatch_weighted(rows, [&](auto element, auto log) {
    launch(context, write_ends<decltype(element), decltype(log)::value>, pass.grid, pass, rows,
           Cutoffs{}, tiles, masses, true);
  });
  return {masses, tiles.summaries, static_cast<uint32_t>(rows.classes)};
}

GuidedEnds write_guide(const Context& context, const Grid& grid, const ClassEnds& ends,
                       PerRow<uint32_t> guide, uint32_t edges) {
  const GuidedEnds guided{ends, guide, edges};
  launch(context, write_edges, grid, guided,
         static_cast<uint32_t>(ceil_div(ends.classes, kGuideClasses)));
  return guided;
}

}  // namespace jaxfix::cuda
