// Draws with replacement, by one of three routes that all follow core/masses.h.
//
//   Short rows:            one kernel, with the running sums in shared memory.
//   Long rows, few draws:  summarise the tiles; then a warp or a block reads a draw's tile again.
//   Long rows, many draws: summarise; write every class's end and a guide; a thread for each draw.
#include "cuda/lone_draw.cuh"
#include "cuda/tiles.cuh"

namespace jaxfix {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;

// Out of line, like everything here that most calls skip: these kernels are so short that their
// time goes on fetching instructions.
__device__ __noinline__ uint64_t stratified_point(uint64_t draws, uint64_t total, uint64_t draw,
                                                  uint64_t word) {
  return Points(Method::kStratified, draws, total)(draw, word);
}

// Draw `index` of a distribution's sharers x draws.
struct Lookup {
  int64_t row;
  int64_t draw;

  __device__ Lookup(const SampleCall& call, int64_t distribution, int64_t index) {
    row = distribution, draw = index;
    if (JAXFIX_RARELY(call.sharers > 1)) {
      const int64_t sharer = quotient(index, call.draws);
      row = call.row(distribution, sharer);
      draw = index - sharer * call.draws;
    }
  }

  __device__ uint64_t word(const SampleJob& job) const {
    return word64(job.call.keys.stream(row), job.purpose, word_index(job.call.method, draw));
  }

  __device__ uint64_t point(const SampleCall& call, uint64_t word, uint64_t total) const {
    if (JAXFIX_RARELY(call.method != Method::kIndependent)) {
      return stratified_point(call.draws, total, draw, word);
    }
    return Points(Method::kIndependent, call.draws, total)(draw, word);
  }
};

template <class T, bool kLog>
__device__ __forceinline__ Run<T, kLog> filtered_run(const SampleJob& job, int64_t distribution,
                                                     int64_t first) {
  const SampleCall& call = job.call;
  auto run = Run<T, kLog>::consecutive(call.weights_of<T>(distribution), call.classes, first);
  if (kLog && job.is_filtered()) run.cut_below(job.filter(distribution).floor);
  return run;
}

// Lanes write 16 consecutive sums each; the padding keeps them on different banks.
constexpr int kPaddedSums = kThreads * (kRun + 1);
__device__ int padded(int i) { return i + i / kRun; }

// 2^lane_bits threads hold each distribution. `slices` blocks split the lookups of the same ones.
template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads)
    draw_from_short_rows(const __grid_constant__ SampleJob job, int lane_bits, int slices) {
  using Scale = ScaleFor<T, kLog>;
  __shared__ uint64_t sums[kPaddedSums];
  __shared__ Bits<Wide<T>> tops[kThreads];  // By the thread that starts the tile.
  __shared__ TileRecord tiles[kWarps];      // For rows of several tiles.
  __shared__ double factors[kWarps];
  const SampleCall& call = job.call;
  const int lanes = 1 << lane_bits, width = min(lanes, kWarp);
  const int64_t first = int64_t{blockIdx.x / slices} << (8 - lane_bits);
  const int held =
      static_cast<int>(min<int64_t>(kThreads >> lane_bits, call.distributions - first));

  const int64_t own = first + min<int>(threadIdx.x >> lane_bits, held - 1);
  const float temperature = Settings(call, own).temperature;
  const auto run = filtered_run<T, kLog>(job, own, (threadIdx.x & (lanes - 1)) * kRun);
  const auto top = tops[threadIdx.x] = group_max(run.top_rank(), width);
  uint64_t own_sums[kRun];
  run.running_sums(top, temperature, own_sums, width);
#pragma unroll
  for (int i = 0; i < kRun; ++i) sums[threadIdx.x * (kRun + 1) + i] = own_sums[i];
  __syncthreads();

  if (lanes > kWarp) {
    if (warp_id() == 0) {
      const int tile = lane_id() % kWarps, row_tiles = lanes / kWarp;
      const int64_t distribution = first + min(tile / row_tiles, held - 1);
      const TileRecord record{sums[padded((tile + 1) * kTile - 1)], tops[tile * kWarp]};
      const RowSummary row{group_max(record.top_rank, row_tiles)};
      const RowScale<Scale> scale(row, Settings(call, distribution).temperature);
      const uint64_t end = group_scan(scale.mass(record), row_tiles);
      if (lane_id() < kWarps) {
        tiles[tile] = {end, row.top_rank};
        factors[tile] = scale.factor(record.top_rank);
      }
    }
    __syncthreads();
  }

  const int64_t lookups = call.sharers * call.draws;
  const int64_t step = int64_t{slices} * kThreads;
  for (int64_t item = blockIdx.x % slices * kThreads + threadIdx.x; item < held * lookups;
       item += step) {
    const int local = held == 1 ? 0 : lookups == 1 ? item : quotient(item, lookups);
    const int64_t distribution = first + local;
    const Lookup lookup(call, distribution, item - local * lookups);
    const Settings settings(call, distribution);
    const int start = (local << lane_bits) * kRun;
    const int first_tile = start / kTile, last_tile = first_tile + lanes / kWarp - 1;
    RowSummary row{};
    row.top_rank = lanes > kWarp ? tiles[last_tile].top_rank : tops[local << lane_bits];
    row.total = lanes > kWarp ? tiles[last_tile].mass : sums[padded(start + lanes * kRun - 1)];
    row.fault = settings.fault<Scale>(row.top_rank);
    int index = -1;
    if (row.fault == Fault::kNone) {
      uint64_t offset = lookup.point(call, settings.word(lookup.word(job)), row.total);
      int begin = start;
      double factor = 1;
      if (lanes > kWarp) {
        const int tile =
            partition_point(first_tile, last_tile, [&](int t) { return tiles[t].mass <= offset; });
        if (tile > first_tile) offset -= tiles[tile - 1].mass;
        begin = tile * kTile;
        factor = factors[tile];
      }
      for (int half = width * kRun / 2; half > 0; half /= 2) {
        if (ends_by(sums[padded(begin + half - 1)], factor, offset)) begin += half;
      }
      index = begin - start;
    }
    store_draw<T>(call, distribution, lookup.row, lookup.draw, index, row, settings);
  }
}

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

// A block for each draw or trial. A filtered row's draw is made by the kernel that filters it.
template <class T, bool kLog>
__global__ void __launch_bounds__(kSelfScannedTiles)
    draw_unfiltered(const __grid_constant__ SampleJob job) {
  const bool trying = kLog && job.purpose == Purpose::kTrial;
  const int64_t row = trying ? blockIdx.x / kTrials : blockIdx.x;
  const Settings settings(job.call, row);
  if (trying && !settings.has_trials(job.call.classes)) return;
  draw_alone<T, kLog, 1>(job, row, trying ? blockIdx.x % kTrials : 0, settings,
                         ScaleFor<T, kLog>::kAbsent);
}

constexpr int kScanThreads = 1024;
constexpr int kScanHeld = 4;

template <class Scale>
__global__ void __launch_bounds__(kScanThreads) scan_tiles(const __grid_constant__ SampleJob job) {
  Cluster team;
  TileRecord* records = job.records(cluster_id());
  const int tiles = static_cast<int>(job.layout.tiles);
  const Settings settings(job.call, cluster_id());
  if (job.purpose == Purpose::kTrial && !settings.has_trials(job.call.classes)) return;
  const bool may_shift = job.call.classes > kUnshiftedClasses;
  RowSummary row;
  if (tiles <= kScanHeld * kWarp * team.warps()) {
    HeldRecords<Scale, kScanHeld> held(team, records, tiles);
    held.scan(team, settings, may_shift);
    held.write_ends(records, tiles);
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
  const TileRecord* records = job.records(distribution);
  const Settings settings(call, distribution);
  const bool trying = kLog && job.purpose == Purpose::kTrial;
  if (trying && !settings.has_trials(call.classes)) return;

  const int64_t index = int64_t{slice} * block_warps() + warp_id();
  const Lookup lookup(call, distribution, min(index, lookups - 1));
  const uint64_t word = settings.word(lookup.word(job));

  RowSummary row;
  if (job.layout.tiles <= kSelfScannedTiles) {
    Team<> team;
    HeldRecords<Scale, kSelfScannedTiles / kThreads> held(team, records, job.layout.tiles);
    held.scan(team, settings, false);
    held.write_ends(dynamic_shared<TileRecord>(), job.layout.tiles);
    row = held.row;
    records = dynamic_shared<TileRecord>();
    team.sync();
  } else {
    row = job.summary(distribution);
  }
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
__global__ void __launch_bounds__(kThreads)
    write_ends(const __grid_constant__ SampleJob job, TilePass pass) {
  __shared__ uint64_t staged[kPaddedSums];  // So that the stores coalesce.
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

constexpr int kGuideClasses = 4 * kThreads;  // For a block.

__global__ void __launch_bounds__(kThreads)
    write_guide(const __grid_constant__ SampleJob job, uint32_t row_blocks) {
  // A thread sets a few edges itself, and leaves a class with more to the whole block.
  constexpr uint32_t kFewEdges = 16;
  __shared__ uint32_t heavy[kGuideClasses];
  __shared__ int heavy_count;
  const int64_t distribution = blockIdx.x / row_blocks;
  if (job.summary(distribution).fault != Fault::kNone) return;
  const GuideTable table = job.table(distribution);
  if (threadIdx.x == 0) heavy_count = 0;
  const uint32_t first = blockIdx.x % row_blocks * kGuideClasses + threadIdx.x;
  GuideTable::Edges own[kGuideClasses / kThreads] = {};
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
    const GuideTable::Edges edges = table.edges_under(heavy[i]);
    for (uint32_t edge = edges.begin + threadIdx.x; edge < edges.end; edge += kThreads) {
      table.set_edge(edge, heavy[i]);
    }
  }
}

// Enough to spread the cost of seeding a row's stream.
constexpr int kDrawsPerThread = 4;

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
      const int64_t word_first = word_index(call.method, first);
      uint64_t points[kDrawsPerThread];
#pragma unroll
      for (int i = 0; i < kDrawsPerThread; ++i) {
        // Masking shows the compiler that neighbours share a block of words.
        const uint64_t word = word64(stream, Purpose::kDraw, (word_first & -kDrawsPerThread) | i);
        points[i] = i > 0 && call.method == Method::kSystematic ? points[0] : settings.word(word);
      }
#pragma unroll
      for (int i = 0; i < kDrawsPerThread; ++i) {
        points[i] = first + i < call.draws ? place(first + i, points[i]) : 0;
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

template <class T, bool kLog>
void draw_short(const Context& context, const SampleJob& job) {
  const SampleCall& call = job.call;
  const int lane_bits = bit_length((call.classes - 1) / kRun);
  const int64_t held = std::min<int64_t>(kThreads >> lane_bits, call.distributions);
  const int64_t groups = ceil_div(call.distributions, held);
  const int slices = std::min(ceil_div(held * call.sharers * call.draws, kThreads),
                              ceil_div(16 * multiprocessors(), groups));
  launch(context, draw_from_short_rows<T, kLog>, {groups * slices, kThreads}, job, lane_bits,
         slices);
}

template <class T, bool kLog>
void scan(const Context& context, const SampleJob& job) {
  const auto kernel = scan_tiles<ScaleFor<T, kLog>>;
  const int64_t threads = ceil_div(job.layout.tiles, kScanHeld);
  launch(context, kernel, scan_grid(kernel, job.call.distributions, threads, kScanThreads), job);
}

template <class T, bool kLog>
void draw_few(const Context& context, const SampleJob& job) {
  const int64_t tiles = job.layout.tiles, lookups = job.call.sharers * job.call.draws;
  const bool self_scanned = tiles <= kSelfScannedTiles;
  if (!self_scanned) scan<T, kLog>(context, job);
  const int64_t scanning_warps = self_scanned ? ceil_div(tiles * kWarps, kSelfScannedTiles) : 1;
  const int warps = std::max(scanning_warps, std::min<int64_t>(lookups, self_scanned ? kWarps : 2));
  const int64_t slices = ceil_div(lookups, warps);
  const int64_t shared = self_scanned ? tiles * sizeof(TileRecord) : 0;
  launch(context, draw_from_tiles<T, kLog>,
         {job.call.distributions * slices, warps * kWarp, shared}, job,
         static_cast<uint32_t>(slices));
}

template <class T, bool kLog>
void draw_many(const Context& context, const SampleJob& job, const TilePass& pass) {
  const SampleCall& call = job.call;
  scan<T, kLog>(context, job);
  launch(context, write_ends<T, kLog>, pass.grid(call.distributions), job, pass);
  if (call.method == Method::kResidual) take_whole_copies(context, job);
  const uint32_t row_blocks = ceil_div(call.classes, kGuideClasses);
  launch(context, write_guide, {call.distributions * row_blocks, kThreads}, job, row_blocks);
  if (uses_spacings(call.method)) return draw_sorted(context, job);
  const int64_t row_threads = ceil_div(call.draws, kDrawsPerThread);
  launch(context, draw_from_table<T>, item_grid(call.distributions * call.sharers, row_threads),
         job, row_threads);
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
void draw(const Context& context, const SampleJob& job) {
  const SampleCall& call = job.call;
  if (job.layout.short_row) {
    if (call.filters) apply_filters(context, job);
    return draw_short<T, kLog>(context, job);
  }
  const bool lone = job.is_lone();
  const TilePass pass(call.distributions, job.layout.tiles, sizeof(T) == 2 ? 4 : 2,
                      lone ? ceil_div(call.distributions, kThreads) : 0);
  launch(context, summarize_tiles<T, kLog>, pass.grid(call.distributions), job, pass);
  const auto draw_some = [&](const SampleJob& part) {
    if (!lone) return draw_few<T, kLog>(context, part);
    const int threads = std::max<int>(round_up(job.layout.tiles, kWarp), kTile / 2);
    launch(context, draw_unfiltered<T, kLog>, {call.distributions * part.call.draws, threads},
           part);
  };
  if (may_have_trials(call.filters)) draw_some(trials_of(job));
  if (call.filters) apply_filters(context, job);
  if (call.filters && lone) return;
  job.layout.tabled ? draw_many<T, kLog>(context, job, pass) : draw_some(job);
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

}  // namespace jaxfix
