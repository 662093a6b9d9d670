// Draws from long rows through a table of where each run of 16 classes ends. That is a sixteenth of
// a table of classes, so a block can hold a long row's, and a draw reads only its own run again.
#include "cuda/draw/lookup.cuh"
#include "cuda/rows/tile_pass.cuh"

namespace jaxfix::cuda {

namespace {

// One distribution's, in shared or global memory.
template <class T, bool kLog>
class RunTable {
  using Scale = ScaleFor<T, kLog>;

 public:
  __device__ __forceinline__ RunTable(const DrawJob& job, int64_t distribution, uint64_t* ends)
      : job_(job),
        distribution_(distribution),
        settings_(job.call, distribution),
        slope_(kLog ? settings_.temperature : 1),
        ends_(ends) {}

  __device__ const Settings& settings() const { return settings_; }

  // Writes a tile's record, and its runs' ends on the tile's scale. The whole warp calls this.
  __device__ __forceinline__ void summarize(int tile, TileRecord* records) const {
    const Run<T, kLog> run = load(tile, lane_id());
    const auto top = group_max(run.ordered_top());
    const uint64_t through = group_scan(run.mass(Scale(Scale::value(top), slope_)));
    end(tile, lane_id()) = through;
    if (lane_id() == kWarp - 1) records[tile] = {through, top};
  }

  // Makes this block's share of the lookups, which `slices` blocks split.
  __device__ __forceinline__ void draw(const ScannedRow& row, uint32_t slices) const {
    const SampleCall& call = job_.call;
    const int64_t lookups = call.lookups(), step = int64_t{slices} * blockDim.x;
#pragma unroll 1
    for (int64_t i = blockIdx.x % slices * blockDim.x + threadIdx.x; i < lookups; i += step) {
      const Lookup lookup(call, distribution_, i, call.draws);
      int64_t drawn = -1;
      if (row.summary.fault == Fault::kNone) {
        const uint64_t word = settings_.word(lookup.word(job_));
        drawn = class_under(row, lookup.point(call, word, row.summary.total));
      }
      store_draw<T>(call, distribution_, lookup.row, lookup.draw, drawn, row.summary, settings_);
    }
  }

 private:
  // Every search starts at its tile's middle run. The exclusive or spreads those over the banks.
  __device__ uint64_t& end(int tile, int run) const {
    return ends_[tile * kWarp + (run ^ (tile & 15))];
  }

  __device__ __forceinline__ Run<T, kLog> load(int tile, int run) const {
    return kept_run<T, kLog>(job_, distribution_, uint32_t(tile) * kTile + run * kRun);
  }

  __device__ __forceinline__ uint32_t class_under(const ScannedRow& row, uint64_t point) const {
    const int tile = partition_point<int>(0, tiles_of(job_.call) - 1,
                                          [&](int t) { return row.records[t].mass <= point; });
    const uint64_t ordered_top = row.records[tile].ordered_top;
    const uint64_t offset = point - (tile > 0 ? row.records[tile - 1].mass : 0);
    const double factor = RowScale<Scale>(row.summary, settings_.temperature).factor(ordered_top);
    int run = 0;
    uint64_t sum = 0;
#pragma unroll
    for (int half = kWarp / 2; half > 0; half /= 2) {
      const uint64_t middle = end(tile, run + half - 1);
      if (ends_by(middle, factor, offset)) run += half, sum = middle;
    }
    const Scale scale(Scale::value(ordered_top), slope_);
    uint32_t index = uint32_t(tile) * kTile + run * kRun;
    const Run<T, kLog> classes = load(tile, run);
#pragma unroll
    for (const Wide<T> x : classes.value) {
      index += ends_by(sum += to_mass(scale.relative(x)), factor, offset);
    }
    return index;
  }

  const DrawJob& job_;
  int64_t distribution_;
  Settings settings_;
  Slope<Wide<T>> slope_;
  uint64_t* ends_;
};

// A block for each distribution makes the table and all the draws.
template <class T, bool kLog>
__global__ void __launch_bounds__(kMaxBlockThreads)
    search_shared_runs(const __grid_constant__ DrawJob job) {
  const int64_t distribution = blockIdx.x;
  const int tiles = tiles_of(job.call);
  TileRecord* records = dynamic_shared<TileRecord>();
  const RunTable<T, kLog> table(job, distribution, reinterpret_cast<uint64_t*>(records + tiles));
#pragma unroll 1
  for (int tile = warp_id(); tile < tiles; tile += block_warps()) table.summarize(tile, records);
  __syncthreads();
  table.draw(scan_in_block<ScaleFor<T, kLog>>(records, tiles, table.settings()), 1);
}

template <class T, bool kLog>
__global__ void __launch_bounds__(kPassThreads)
    summarize_runs(const __grid_constant__ DrawJob job, const TilePass pass, const RunEnds runs) {
  const int64_t distribution = row_of_block(pass);
  const RunTable<T, kLog> table(job, distribution, runs.ends.of(distribution));
  TileRecord* records = runs.tiles.records.of(distribution);
  for_each_tile(pass, tiles_of(job.call), [&](int tile, bool) { table.summarize(tile, records); });
}

template <class T, bool kLog>
__global__ void __launch_bounds__(kPassThreads, 4)
    search_stored_runs(const __grid_constant__ DrawJob job, const TileEnds tiles,
                       const RunEnds runs, uint32_t slices) {
  const int64_t distribution = blockIdx.x / slices;
  const RunTable<T, kLog> table(job, distribution, runs.ends.of(distribution));
  table.draw(
      scanned_row<ScaleFor<T, kLog>>(tiles, distribution, tiles_of(job.call), table.settings()),
      slices);
}

}  // namespace

RunEnds write_run_ends(const Context& context, const TilePass& pass, const DrawJob& job,
                       PerRow<TileRecord> records, PerRow<uint64_t> ends) {
  const RunEnds runs{{records}, ends};
  dispatch_maskable(job.call, [&](auto element, auto log) {
    launch(context, summarize_runs<decltype(element), decltype(log)::value>, pass.grid, job, pass,
           runs);
  });
  return runs;
}

void draw_from_shared_runs(const Context& context, const DrawPlan& plan, const DrawJob& job) {
  dispatch_maskable(job.call, [&](auto element, auto log) {
    launch(context, search_shared_runs<decltype(element), decltype(log)::value>, plan.draw, job);
  });
}

void draw_from_stored_runs(const Context& context, const DrawPlan& plan, const DrawJob& job,
                           const TileEnds& tiles, const RunEnds& runs) {
  dispatch_maskable(job.call, [&](auto element, auto log) {
    launch(context, search_stored_runs<decltype(element), decltype(log)::value>, plan.draw, job,
           tiles, runs, plan.slices);
  });
}

}  // namespace jaxfix::cuda
