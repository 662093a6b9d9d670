// Draws from long rows through a table of where each run of 16 classes ends. That is a sixteenth of
// a table of classes, so a block can hold a long row's, and a draw reads only its own run again.
#pragma once

#include "cuda/draw/lookup.cuh"

namespace jaxfix::cuda {

// One distribution's, in shared or global memory.
template <class T, bool kLog>
class RunTable {
  using Scale = ScaleFor<T, kLog>;

 public:
  __device__ __forceinline__ RunTable(const SampleJob& job, int64_t distribution, uint64_t* ends)
      : job_(job),
        distribution_(distribution),
        settings_(job.call, distribution),
        slope_(kLog ? settings_.temperature : 1),
        ends_(ends) {}

  __device__ const Settings& settings() const { return settings_; }

  // Writes a tile's record, and its runs' ends on the tile's scale. The whole warp calls this.
  __device__ __forceinline__ void summarize(int tile, TileRecord* records) const {
    const Run<T, kLog> run = load(tile, lane_id());
    const auto top = group_max(run.top_rank());
    const uint64_t through = group_scan(run.mass(Scale(Scale::value(top), slope_)));
    end(tile, lane_id()) = through;
    if (lane_id() == kWarp - 1) records[tile] = {through, top};
  }

  // Makes this block's share of the lookups, which `slices` blocks split.
  __device__ __forceinline__ void draw(const ScannedRow& row, uint32_t slices) const {
    const SampleCall& call = job_.call;
    const int64_t lookups = call.sharers * call.draws, step = int64_t{slices} * blockDim.x;
#pragma unroll 1
    for (int64_t i = blockIdx.x % slices * blockDim.x + threadIdx.x; i < lookups; i += step) {
      const Lookup lookup(call, distribution_, i, call.draws);
      int64_t drawn = -1;
      if (row.summary.fault == Fault::kNone) {
        const uint64_t word = settings_.word(lookup.word(job_));
        drawn = class_under(row, lookup.point(call, word, row.summary.total));
      }
      store_unless_tried<T>(job_, distribution_, lookup.row, lookup.draw, drawn, row.summary,
                            settings_);
    }
  }

 private:
  // Every search starts at its tile's middle run. The exclusive or spreads those over the banks.
  __device__ uint64_t& end(int tile, int run) const {
    return ends_[tile * kWarp + (run ^ (tile & 15))];
  }

  __device__ __forceinline__ Run<T, kLog> load(int tile, int run) const {
    return filtered_run<T, kLog>(job_, distribution_, uint32_t(tile) * kTile + run * kRun);
  }

  __device__ __forceinline__ uint32_t class_under(const ScannedRow& row, uint64_t point) const {
    const int tile = partition_point<int>(0, job_.layout.tiles - 1,
                                          [&](int t) { return row.records[t].mass <= point; });
    const uint64_t top_rank = row.records[tile].top_rank;
    const uint64_t offset = point - (tile > 0 ? row.records[tile - 1].mass : 0);
    const double factor = RowScale<Scale>(row.summary, settings_.temperature).factor(top_rank);
    int run = 0;
    uint64_t sum = 0;
#pragma unroll
    for (int half = kWarp / 2; half > 0; half /= 2) {
      const uint64_t middle = end(tile, run + half - 1);
      if (ends_by(middle, factor, offset)) run += half, sum = middle;
    }
    const Scale scale(Scale::value(top_rank), slope_);
    uint32_t index = uint32_t(tile) * kTile + run * kRun;
    const Run<T, kLog> classes = load(tile, run);
#pragma unroll
    for (const Wide<T> x : classes.value) {
      index += ends_by(sum += to_mass(scale.relative(x)), factor, offset);
    }
    return index;
  }

  const SampleJob& job_;
  int64_t distribution_;
  Settings settings_;
  Slope<Wide<T>> slope_;
  uint64_t* ends_;
};

inline constexpr int kMostHolderThreads = 1024;

inline int64_t held_table_bytes(int64_t tiles) {
  return tiles * (sizeof(TileRecord) + kWarp * sizeof(uint64_t));
}

inline bool can_hold_runs(const SampleJob& job) {
  return job.is_self_scanned() && held_table_bytes(job.layout.tiles) <= most_shared_bytes();
}

// A block for each distribution makes the table and all the draws.
template <class T, bool kLog>
__global__ void __launch_bounds__(kMostHolderThreads)
    draw_from_held_runs(const __grid_constant__ SampleJob job) {
  const int64_t distribution = blockIdx.x;
  const int tiles = static_cast<int>(job.layout.tiles);
  TileRecord* records = dynamic_shared<TileRecord>();
  const RunTable<T, kLog> table(job, distribution, reinterpret_cast<uint64_t*>(records + tiles));
#pragma unroll 1
  for (int tile = warp_id(); tile < tiles; tile += block_warps()) table.summarize(tile, records);
  __syncthreads();
  table.draw(scan_in_block<ScaleFor<T, kLog>>(records, tiles, table.settings()), 1);
}

template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads)
    summarize_runs(const __grid_constant__ SampleJob job, TilePass pass) {
  const int64_t distribution = pass.row();
  const RunTable<T, kLog> table(job, distribution, job.at<uint64_t>(distribution, job.layout.ends));
  TileRecord* records = job.records(distribution);
  pass.for_each_tile(job.layout.tiles, [&](int tile, bool) { table.summarize(tile, records); });
}

template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads, 4)
    draw_from_stored_runs(const __grid_constant__ SampleJob job, uint32_t slices) {
  const int64_t distribution = blockIdx.x / slices;
  const RunTable<T, kLog> table(job, distribution, job.at<uint64_t>(distribution, job.layout.ends));
  table.draw(scanned_row<ScaleFor<T, kLog>>(job, distribution, table.settings()), slices);
}

// Small blocks overlap each other's steps, if enough of them fit to fill a multiprocessor.
inline int holder_threads(const SampleJob& job) {
  const SampleCall& call = job.call;
  const int64_t at_once = std::min(most_shared_bytes() / held_table_bytes(job.layout.tiles),
                                   ceil_div(call.distributions, multiprocessors()));
  if (at_once >= 4) return kThreads;
  const bool busy = job.layout.tiles > 2 * kWarp || call.sharers * call.draws > 2 * kThreads;
  return at_once == 1 && busy ? kMostHolderThreads : 2 * kThreads;
}

template <class T, bool kLog>
void draw_by_held_runs(const Context& context, const SampleJob& job) {
  launch(context, draw_from_held_runs<T, kLog>,
         {job.call.distributions, holder_threads(job), held_table_bytes(job.layout.tiles)}, job);
}

template <class T, bool kLog>
void write_runs(const Context& context, const SampleJob& job) {
  const TilePass pass = tile_pass<T>(job);
  launch(context, summarize_runs<T, kLog>, pass.grid(job.call.distributions), job, pass);
}

// From the table and the scanned records on.
template <class T, bool kLog>
void draw_by_stored_runs(const Context& context, const SampleJob& job) {
  const SampleCall& call = job.call;
  const int64_t blocks = ceil_div(16 * multiprocessors(), call.distributions);
  const int64_t slices = std::min(blocks, ceil_div(call.sharers * call.draws, kThreads));
  launch(context, draw_from_stored_runs<T, kLog>,
         {call.distributions * slices, kThreads, job.self_scan_bytes()}, job,
         static_cast<uint32_t>(slices));
}

}  // namespace jaxfix::cuda
