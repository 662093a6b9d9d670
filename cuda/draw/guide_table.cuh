// Many draws from long rows: write every class's end and a guide, then look each draw up.
#pragma once

#include "cuda/draw/lookup.cuh"

namespace jaxfix::cuda {

template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads)
    write_ends(const __grid_constant__ SampleJob job, TilePass pass) {
  __shared__ uint64_t staged[padded(kThreads * kRun)];  // So that the stores coalesce.
  const SampleCall& call = job.call;
  const int64_t distribution = pass.row();
  const RowSummary row = job.summary(distribution);
  const float temperature = Settings(call, distribution).temperature;
  const RowScale<ScaleFor<T, kLog>> scale(row, temperature);
  pass.for_each_tile(job.layout.tiles, [&](int tile, bool) {
    const int64_t first = int64_t{tile} * kTile;
    const auto run = filtered_run<T, kLog>(job, distribution, first + lane_id() * kRun);
    const TileRecord* record = job.records(distribution) + tile;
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
    uint64_t* ends = job.at<uint64_t>(distribution, job.layout.ends) + first;
    const int size = static_cast<int>(min<int64_t>(call.classes - first, kTile));
#pragma unroll 4
    for (int i = lane_id(); i < size; i += kWarp) ends[i] = staged[padded(warp_id() * kTile + i)];
    __syncwarp();
  });
}

inline constexpr int kGuideClasses = 4 * kThreads;  // For a block.

static __global__ void __launch_bounds__(kThreads)
    write_guide(const __grid_constant__ SampleJob job, uint32_t row_blocks) {
  // A thread sets a few edges itself, and leaves a class with more to the whole block.
  constexpr uint32_t kFewEdges = 16;
  __shared__ uint32_t heavy[kGuideClasses];
  __shared__ int heavy_count;
  const int64_t distribution = blockIdx.x / row_blocks;
  if (job.summary(distribution).fault != Fault::kNone) return;
  const EndTable table = job.table(distribution);
  if (threadIdx.x == 0) heavy_count = 0;
  const uint32_t first = blockIdx.x % row_blocks * kGuideClasses + threadIdx.x;
  EndTable::Edges own[kGuideClasses / kThreads] = {};
#pragma unroll
  for (int i = 0; i < kGuideClasses / kThreads; ++i) {
    if (first + i * kThreads < job.call.classes) own[i] = table.edges_under(first + i * kThreads);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kGuideClasses / kThreads; ++i) {
    const uint32_t index = first + i * kThreads;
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
    for (uint32_t edge = edges.begin + threadIdx.x; edge < edges.end; edge += kThreads) {
      table.set_edge(edge, heavy[i]);
    }
  }
}

// The grid has an item for each `kDrawsPerThread` draws of a result row.
template <class T>
__global__ void draw_from_table(const __grid_constant__ SampleJob job, int64_t row_threads) {
  const SampleCall& call = job.call;
  for_each_item(call.distributions * call.sharers, row_threads, [&](int64_t index, int64_t thread) {
    const int64_t distribution = call.sharers == 1 ? index : quotient(index, call.sharers);
    const int64_t row = call.row(distribution, index - distribution * call.sharers);
    const RowSummary summary = job.summary(distribution);
    const Settings settings(call, distribution);
    const Stream stream = call.keys.stream(row);
    const int64_t first = thread * kDrawsPerThread;
    uint32_t drawn[kDrawsPerThread] = {};
    if (summary.fault == Fault::kNone) {
      const Points place(call.method, call.draws, summary.total);
      uint64_t words[kDrawsPerThread], points[kDrawsPerThread];
      draw_words(stream, word_index(call.method, first), words);
#pragma unroll
      for (int i = 0; i < kDrawsPerThread; ++i) {
        const uint64_t word = call.method == Method::kSystematic ? words[0] : words[i];
        points[i] = first + i < call.draws ? place(first + i, settings.word(word)) : 0;
      }
      job.table(distribution).find(points, drawn);
    }
#pragma unroll
    for (int i = 0; i < kDrawsPerThread; ++i) {
      if (first + i >= call.draws) break;
      const int64_t index = summary.fault == Fault::kNone ? int64_t{drawn[i]} : -1;
      if (i == 0) {
        store_unless_tried<T>(job, distribution, row, first, index, summary, settings);
      } else {
        call.out.store(row * call.draws + first + i, index);
      }
    }
  });
}

// From the scanned records on.
template <class T, bool kLog>
void draw_many(const Context& context, const SampleJob& job) {
  const SampleCall& call = job.call;
  const TilePass pass = tile_pass<T>(job);
  launch(context, write_ends<T, kLog>, pass.grid(call.distributions), job, pass);
  if (call.method == Method::kResidual) take_whole_copies(context, job);
  const uint32_t row_blocks = ceil_div(call.classes, kGuideClasses);
  launch(context, write_guide, {call.distributions * row_blocks, kThreads}, job, row_blocks);
  if (uses_spacings(call.method)) return draw_sorted(context, job);
  const int64_t row_threads = ceil_div(call.draws, kDrawsPerThread);
  launch(context, draw_from_table<T>, item_grid(call.distributions * call.sharers, row_threads),
         job, row_threads);
}

}  // namespace jaxfix::cuda
