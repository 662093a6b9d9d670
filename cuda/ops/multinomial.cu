// Draws with replacement. Every route follows core/sampling/masses.h, and sample_routes.cuh chooses
// one.
#include "cuda/draw/guide_table.cuh"
#include "cuda/draw/lone_draw.cuh"
#include "cuda/draw/sample_routes.cuh"

namespace jaxfix::cuda {
namespace {

// Any blocks before those of the pass make the words for lone draws, in the shadow of the rest.
template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads, sizeof(T) < 8 ? kResidentThreads * 3 / 4 / kThreads : 1)
    summarize_tiles(const __grid_constant__ SampleJob job, TilePass pass) {
  const SampleCall& call = job.call;
  if (JAXFIX_RARELY(blockIdx.x < pass.first_block)) {
    if (grid_thread() < call.distributions) write_lone_words(job, grid_thread());
    return;
  }
  const int64_t distribution = pass.row();
  const T* values = call.weights_of<T>(distribution);
  const Slope<Wide<T>> slope(kLog ? Settings(call, distribution).temperature : 1);
  TileRecord* records = job.records(distribution);
  pass.for_each_run<kLog>(values, call.classes, [&](int tile, const Run<T, kLog>& run) {
    const TileRecord record = run.summarize(slope);
    if (lane_id() == 0) records[tile] = record;
  });
}

// A block for each draw or trial. A kernel that searches for a row's floor makes the draw itself.
template <class T, bool kLog>
__global__ void __launch_bounds__(kSelfScannedTiles)
    draw_lone(const __grid_constant__ SampleJob job) {
  const bool trying = kLog && job.purpose == Purpose::kTrial;
  const int64_t row = trying ? blockIdx.x / kTrials : blockIdx.x;
  const int draw = trying ? blockIdx.x % kTrials : 0;
  // Every load starts before the first is needed.
  HeldRecords<ScaleFor<T, kLog>, 1> held(Team<>(), job.records(row), job.layout.tiles);
  const uint64_t word = lone_word(job, row, job.purpose, draw);
  const Settings settings(job.call, row);
  if (JAXFIX_RARELY(trying) && !settings.has_trials(job.call.classes)) return;
  const Wide<T> floor =
      kLog && JAXFIX_RARELY(job.is_filtered()) ? job.filter(row).floor : ScaleFor<T, kLog>::kAbsent;
  draw_alone<T, kLog>(job, row, draw, word, held, settings, floor);
}

constexpr int kScanThreads = 1024;
constexpr int kScanHeld = 4;

template <class Scale>
__global__ void __launch_bounds__(kScanThreads) scan_tiles(const __grid_constant__ SampleJob job) {
  Cluster team;
  TileRecord* records = job.records(cluster_id());
  const int tiles = static_cast<int>(job.layout.tiles);
  const Settings settings(job.call, cluster_id());
  if (Scale::kLog && job.skips(cluster_id(), settings)) return;
  const bool may_shift = job.call.classes > kUnshiftedClasses;
  RowSummary row;
  if (tiles <= kScanHeld * kWarp * team.warps()) {
    HeldRecords<Scale, kScanHeld> held(team, records, tiles);
    held.scan(team, settings, may_shift);
    held.write_ends(records);
    row = held.row;
  } else {
    row = scan_many_records<Scale>(team, settings, may_shift, records, tiles);
  }
  if (team.warp() == 0 && lane_id() == 0) job.summary(cluster_id()) = row;
}

// The tile under a point, by a search that splits 32 ways.
__device__ int find_tile(const TileRecord* records, int tiles, uint64_t point) {
  int first = 0;
  for (int shift = (bit_length(tiles - 1) - 1) / 5 * 5; shift >= 0; shift -= 5) {
    const int last = first + ((lane_id() + 1) << shift) - 1;
    first += __popc(__ballot_sync(kAllLanes, last < tiles && records[last].mass <= point)) << shift;
  }
  return first;
}

// A warp for each lookup. The grid has `slices` blocks for each distribution.
template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads)
    draw_from_tiles(const __grid_constant__ SampleJob job, uint32_t slices) {
  using Scale = ScaleFor<T, kLog>;
  const SampleCall& call = job.call;
  const uint32_t slice = slices == 1 ? 0 : blockIdx.x % slices;
  const int64_t distribution = slices == 1 ? blockIdx.x : blockIdx.x / slices;
  const int64_t lookups = call.sharers * call.draws;
  const Settings settings(call, distribution);
  const bool trying = kLog && job.purpose == Purpose::kTrial;
  if (kLog && job.skips(distribution, settings)) return;

  const int64_t index = int64_t{slice} * block_warps() + warp_id();
  const Lookup lookup(call, distribution, min(index, lookups - 1), call.draws);
  const uint64_t word = settings.word(lookup.word(job));

  const auto [records, row] = scanned_row<Scale>(job, distribution, settings);
  if (index >= lookups) return;
  if (trying && index == 0 && lane_id() == 0) job.begin_weighing(distribution, row);

  int64_t drawn = -1;
  if (row.fault == Fault::kNone) {
    const uint64_t point = lookup.point(call, word, row.total);
    const int64_t tile = find_tile(records, job.layout.tiles, point);
    const auto run = filtered_run<T, kLog>(job, distribution, tile * kTile + lane_id() * kRun);
    const uint64_t top_rank = records[tile].top_rank;
    const uint64_t offset = point - (tile > 0 ? records[tile - 1].mass : 0);
    const double factor = RowScale<Scale>(row, settings.temperature).factor(top_rank);
    uint64_t sums[kRun];
    run.running_sums(top_rank, settings.temperature, sums);
    int before = 0;
#pragma unroll
    for (const uint64_t sum : sums) before += ends_by(sum, factor, offset);
    drawn = tile * kTile + warp_sum<32>(before);
  }
  if (lane_id() == 0) {
    store_unless_tried<T>(job, distribution, lookup.row, lookup.draw, drawn, row, settings);
  }
}

template <class T, bool kLog>
void scan(const Context& context, const SampleJob& job) {
  const auto kernel = scan_tiles<ScaleFor<T, kLog>>;
  const int64_t threads = ceil_div(job.layout.tiles, kScanHeld);
  launch(context, kernel, scan_grid(context.device, job.call.distributions, threads), job);
}

template <class T, bool kLog>
void draw_by_tiles(const Context& context, const SampleJob& job, bool lone) {
  const int64_t tiles = job.layout.tiles, lookups = job.call.sharers * job.call.draws;
  if (lone) {
    const int threads = std::max<int>(round_up(tiles, kWarp), kTile / 2);
    return launch(context, draw_lone<T, kLog>, {job.call.distributions * lookups, threads}, job);
  }
  const bool self_scanned = job.is_self_scanned();
  if (!self_scanned) scan<T, kLog>(context, job);
  const int64_t scanning_warps = self_scanned ? ceil_div(tiles * kWarps, kSelfScannedTiles) : 1;
  const int warps = std::max(scanning_warps, std::min<int64_t>(lookups, self_scanned ? kWarps : 2));
  const int64_t slices = ceil_div(lookups, warps);
  launch(context, draw_from_tiles<T, kLog>,
         {job.call.distributions * slices, warps * kWarp, job.self_scan_bytes()}, job,
         static_cast<uint32_t>(slices));
}

// The same job, drawing each row's trials into its workspace.
SampleJob trials_of(SampleJob job) {
  require_room(job.call.row_workspace, TrialLayout(job.call.classes, job.call.filters));
  job.purpose = Purpose::kTrial;
  job.call.draws = kTrials;
  job.call.out = {job.call.row_workspace.data, false};
  job.call.logprobs = nullptr;
  return job;
}

template <class T, bool kLog>
void summarize(const Context& context, const SampleJob& job) {
  const int64_t rows = job.call.distributions;
  const TilePass pass = tile_pass<T>(job, job.is_lone() ? ceil_div(rows, kThreads) : 0);
  launch(context, summarize_tiles<T, kLog>, pass.grid(rows), job, pass);
}

template <class T, bool kLog>
void draw(const Context& context, const SampleJob& job) {
  const SampleCall& call = job.call;
  const Route route = choose_route(job);
  const bool lone = job.is_lone();
  const bool needs_records = call.filters
                                 ? !job.layout.short_row
                                 : route == Route::kTiles || route == Route::kStoredClasses;
  if (needs_records) summarize<T, kLog>(context, job);
  if (needs_records && may_have_trials(call.filters))
    draw_by_tiles<T, kLog>(context, trials_of(job), lone);
  if (call.filters) apply_filters(context, job);
  if (call.filters && lone && !job.has_only_min_p()) return;

  switch (route) {
    case Route::kHeldClasses:
      return draw_short<T, kLog>(context, job);
    case Route::kHeldRuns:
      return draw_by_held_runs<T, kLog>(context, job);
    case Route::kTiles:
      return draw_by_tiles<T, kLog>(context, job, lone);
    case Route::kStoredRuns:
      write_runs<T, kLog>(context, job);
      if (!job.is_self_scanned()) scan<T, kLog>(context, job);
      return draw_by_stored_runs<T, kLog>(context, job);
    case Route::kStoredClasses:
      scan<T, kLog>(context, job);
      return draw_many<T, kLog>(context, job);
  }
}

}  // namespace

void multinomial(const Context& context, const SampleCall& call) {
  // A shard has at most the lookups that the workspace was sized for, and so needs no more room.
  const SampleJob job{{call.classes, call.sharers * call.draws, call.method, call.filters != 0},
                      call};
  require_room(call.workspace, job.layout);
  dispatch_weighted(call, [&](auto element, auto log) {
    draw<decltype(element), decltype(log)::value>(context, job);
  });
}

void resample(const Context& context, const SampleCall& call) { multinomial(context, call); }
void sample_logits(const Context& context, const SampleCall& call) { multinomial(context, call); }

}  // namespace jaxfix::cuda
