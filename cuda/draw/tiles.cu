// Draws from the tiles' ends alone, each of which reads its tile again.
#include "cuda/draw/by_block.cuh"
#include "cuda/draw/lookup.cuh"

namespace jaxfix::cuda {

namespace {

// A warp for each lookup. The grid has `slices` blocks for each distribution.
template <class T, bool kLog>
__global__ void __launch_bounds__(kPassThreads)
    search_tiles(const __grid_constant__ DrawJob job, const TileEnds tiles, uint32_t slices) {
  using Scale = ScaleFor<T, kLog>;
  const SampleCall& call = job.call;
  const uint32_t slice = slices == 1 ? 0 : blockIdx.x % slices;
  const int64_t distribution = slices == 1 ? blockIdx.x : blockIdx.x / slices;
  const int64_t lookups = call.lookups();
  const Settings settings(call, distribution);
  const int64_t index = int64_t{slice} * block_warps() + warp_id();
  const Lookup lookup(call, distribution, min(index, lookups - 1), call.draws);
  const uint64_t word = settings.word(lookup.word(job));
  await_earlier_launch();
  if (kLog && job.purpose == Purpose::kTrial && !settings.has_trials(call.classes)) return;

  const auto [records, row] = scanned_row<Scale>(tiles, distribution, tiles_of(call), settings);
  if (index >= lookups) return;

  int64_t drawn = -1;
  if (row.fault == Fault::kNone) {
    const uint64_t point = lookup.point(call, word, row.total);
    const int64_t tile =
        find_tile(records, tiles_of(call), [&](uint64_t end) { return end <= point; });
    const auto run = kept_run<T, kLog>(job, distribution, tile * kTile + lane_id() * kRun);
    const uint64_t ordered_top = records[tile].ordered_top;
    const uint64_t offset = point - (tile > 0 ? records[tile - 1].mass : 0);
    const double factor = RowScale<Scale>(row, settings.temperature).factor(ordered_top);
    uint64_t sums[kRun];
    run.running_sums(ordered_top, settings.temperature, sums);
    int before = 0;
#pragma unroll
    for (const uint64_t sum : sums) before += ends_by(sum, factor, offset);
    drawn = tile * kTile + warp_sum<32>(before);
  }
  if (lane_id() == 0) {
    store_draw<T>(call, distribution, lookup.row, lookup.draw, drawn, row, settings);
  }
}

// A block for each row.
template <class T, bool kLog>
__global__ void __launch_bounds__(kSelfScannedTiles)
    search_tiles_once(const TileMasses tiles, const SingleDrawWords words,
                      const __grid_constant__ SampleCall call) {
  using Scale = ScaleFor<T, kLog>;
  const int64_t row = blockIdx.x;
  await_earlier_launch();
  Block block;
  // Every load starts before the first is needed.
  RecordsInRegisters<Scale, 1> thread_records(block, tiles.records.of(row), tiles_of(call));
  const uint64_t word = *words.of(row);
  const Settings settings(call, row);
  const RowView<T> values = call.view<T>(row);
  thread_records.scan(block, settings, false);
  int64_t drawn = -1;
  if (thread_records.row.fault == Fault::kNone) {
    drawn = draw_by_block<kTile / 2>(block, values, call.classes, settings.temperature, {},
                                     thread_records, {settings.word(word)})[0]
                .index;
  }
  if (threadIdx.x == 0) store_draw<T>(call, row, row, 0, drawn, thread_records.row, settings);
}

}  // namespace

void draw_single(const Context& context, const DrawPlan& plan, const SampleCall& call,
                 const TileMasses& tiles, const SingleDrawWords& words) {
  dispatch_maskable(call, [&](auto element, auto log) {
    launch(context, search_tiles_once<decltype(element), decltype(log)::value>, plan.draw, tiles,
           words, call);
  });
}

void draw_from_tiles(const Context& context, const DrawPlan& plan, const DrawJob& job,
                     const TileEnds& tiles) {
  dispatch_maskable(job.call, [&](auto element, auto log) {
    launch(context, search_tiles<decltype(element), decltype(log)::value>, plan.draw, job, tiles,
           plan.slices);
  });
}

}  // namespace jaxfix::cuda
