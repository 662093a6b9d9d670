// Draws with replacement, by one of three routes that all follow core/masses.h.
//
//   Short rows:            one kernel, with the running sums in shared memory.
//   Long rows, few draws:  summarise the tiles; then a warp for each draw reads one tile again.
//   Long rows, many draws: summarise; write every class's end and a guide; a thread for each draw.
#include "cuda/multinomial.cuh"
#include "cuda/tiles.cuh"

namespace jaxfix {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;

// Draw `index` of a distribution's sharers x draws.
struct Lookup {
  int64_t row;
  int64_t draw;

  __device__ Lookup(const SampleCall& call, int64_t distribution, int64_t index) {
    const int64_t sharer = call.sharers == 1 ? 0 : index / call.draws;
    row = call.row(distribution, sharer);
    draw = index - sharer * call.draws;
  }

  __device__ uint64_t word(const SampleCall& call) const {
    return word64(call.keys.stream(row), Purpose::kDraw, word_index(call.method, draw));
  }

  __device__ uint64_t point(const SampleCall& call, uint64_t word, uint64_t total) const {
    return point_of(call.method, word, draw, call.draws, total);
  }
};

template <class T, bool kLog>
__device__ __forceinline__ Run<T, kLog> filtered_run(const SampleJob& job, int64_t distribution,
                                                     int64_t first) {
  const SampleCall& call = job.call;
  auto run = Run<T, kLog>::consecutive(call.weights_of<T>(distribution), call.classes, first);
  if (kLog && call.filtered) run.cut_below(*job.at<Wide<T>>(distribution, job.layout.floor));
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
  const int held = static_cast<int>(min<int64_t>(kThreads >> lane_bits, call.distributions - first));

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
    const int local = held == 1 ? 0 : lookups == 1 ? item : item / lookups;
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
      uint64_t offset = lookup.point(call, settings.word(lookup.word(call)), row.total);
      int begin = start;
      double factor = 1;
      if (lanes > kWarp) {
        const int tile = partition_point(first_tile, last_tile,
                                         [&](int t) { return tiles[t].mass <= offset; });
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

template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads) summarize_tiles(const __grid_constant__ SampleJob job) {
  const SampleCall& call = job.call;
  for_each_tile(call.distributions, job.layout.tiles, [&](int64_t distribution, int64_t tile) {
    const auto run = Run<T, kLog>::interleaved(call.weights_of<T>(distribution) + tile * kTile,
                                               call.classes - tile * kTile);
    const TileRecord record = run.summarize(Settings(call, distribution).temperature);
    if (lane_id() == 0) job.records(distribution)[tile] = record;
  });
}

// Turns each record's mass into its end, on the row's scale. `from` may be `to`.
template <class Scale, class AnyTeam>
__device__ __forceinline__ RowSummary scan_records(AnyTeam& team, const SampleJob& job,
                                                   const Settings& settings, const TileRecord* from,
                                                   TileRecord* to) {
  const int tiles = static_cast<int>(job.layout.tiles);
  const int first = team.warp() * kWarp + lane_id(), step = team.warps() * kWarp;
  RowSummary row{};
#pragma unroll 4
  for (int t = first; t < tiles; t += step) row.top_rank = max(row.top_rank, from[t].top_rank);
  row.top_rank = team.maximum(row.top_rank);
  row.fault = settings.fault<Scale>(row.top_rank);
  if (row.fault != Fault::kNone) return row;
  if (job.call.classes > kUnshiftedClasses) {
    const RowScale<Scale> unshifted(row, settings.temperature);
    uint64_t coarse = 0;
#pragma unroll 4
    for (int t = first; t < tiles; t += step) coarse += coarse_mass(unshifted.mass(from[t]));
    row.shift = shift_for(team.sum(coarse));
  }
  const RowScale<Scale> scale(row, settings.temperature);
  row.total = team.scan(
      tiles, [&](int t) { return scale.mass(from[t]); },
      [&](int t, uint64_t before, uint64_t mass) { to[t] = {before + mass, from[t].top_rank}; });
  return row;
}

template <class Scale>
__global__ void __launch_bounds__(1024) scan_tiles(const __grid_constant__ SampleJob job) {
  Cluster team;
  TileRecord* records = job.records(team.id());
  const RowSummary row =
      scan_records<Scale>(team, job, Settings(job.call, team.id()), records, records);
  if (team.warp() == 0 && lane_id() == 0) job.summary(team.id()) = row;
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

// Up to here each block scans the row's records itself, which saves a launch.
constexpr int kSelfScannedTiles = 1024;

template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads)
    draw_from_tiles(const __grid_constant__ SampleJob job, int slices) {
  using Scale = ScaleFor<T, kLog>;
  const SampleCall& call = job.call;
  const int64_t distribution = blockIdx.x / slices, lookups = call.sharers * call.draws;
  const TileRecord* records = job.records(distribution);
  if (threadIdx.x < job.layout.tiles) asm volatile("prefetch.global.L1 [%0];" ::"l"(records + threadIdx.x));

  // Made first, so that waiting for the key overlaps waiting for the records.
  int64_t index = blockIdx.x % slices * block_warps() + warp_id();
  const Settings settings(call, distribution);
  Lookup lookup(call, distribution, min(index, lookups - 1));
  uint64_t word = lookup.word(call);

  RowSummary row;
  if (job.layout.tiles <= kSelfScannedTiles) {
    Team<> team;
    row = scan_records<Scale>(team, job, settings, records, dynamic_shared<TileRecord>());
    records = dynamic_shared<TileRecord>();
    team.sync();
  } else {
    row = job.summary(distribution);
  }

  while (index < lookups) {
    int64_t drawn = -1;
    if (row.fault == Fault::kNone) {
      const uint64_t point = lookup.point(call, settings.word(word), row.total);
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
      drawn = tile * kTile + warp_sum<8>(before);
    }
    if (lane_id() == 0) {
      store_draw<T>(call, distribution, lookup.row, lookup.draw, drawn, row, settings);
    }
    if ((index += slices * block_warps()) >= lookups) break;
    lookup = Lookup(call, distribution, index);
    word = lookup.word(call);
  }
}

template <class T, bool kLog>
__global__ void __launch_bounds__(kThreads) write_ends(const __grid_constant__ SampleJob job) {
  __shared__ uint64_t staged[kPaddedSums];  // So that the stores coalesce.
  const SampleCall& call = job.call;
  for_each_tile(call.distributions, job.layout.tiles, [&](int64_t distribution, int64_t tile) {
    const auto run = filtered_run<T, kLog>(job, distribution, tile * kTile + lane_id() * kRun);
    const RowSummary row = job.summary(distribution);
    const TileRecord* record = job.records(distribution) + tile;
    const uint64_t top_rank = record->top_rank, start = tile > 0 ? record[-1].mass : 0;
    if (row.fault != Fault::kNone) return;
    const float temperature = Settings(call, distribution).temperature;
    const double factor = RowScale<ScaleFor<T, kLog>>(row, temperature).factor(top_rank);
    uint64_t sums[kRun];
    run.running_sums(top_rank, temperature, sums);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      staged[threadIdx.x * (kRun + 1) + i] = start + rescale(sums[i], factor);
    }
    __syncwarp();
    uint64_t* ends = job.at<uint64_t>(distribution, job.layout.ends) + tile * kTile;
    const int size = static_cast<int>(min<int64_t>(call.classes - tile * kTile, kTile));
#pragma unroll 4
    for (int i = lane_id(); i < size; i += kWarp) ends[i] = staged[padded(warp_id() * kTile + i)];
  });
}

__global__ void write_guide(const __grid_constant__ SampleJob job, int64_t entries) {
  for_each_item(job.call.distributions, entries, [&](int64_t distribution, int64_t bucket) {
    if (job.summary(distribution).fault != Fault::kNone) return;
    const GuideTable table = job.table(distribution);
    job.at<uint32_t>(distribution, job.layout.guide)[bucket] =
        table.find_unguided(table.bucket_start(bucket));
  });
}

template <class T>
__global__ void draw_from_table(const __grid_constant__ SampleJob job) {
  const SampleCall& call = job.call;
  for_each_item(call.distributions, call.sharers * call.draws, [&](int64_t distribution, int64_t i) {
    const RowSummary row = job.summary(distribution);
    const Settings settings(call, distribution);
    const Lookup lookup(call, distribution, i);
    const uint64_t word = settings.word(lookup.word(call));
    int64_t drawn = -1;
    if (row.fault == Fault::kNone) {
      drawn = job.table(distribution).find(lookup.point(call, word, row.total));
    }
    store_draw<T>(call, distribution, lookup.row, lookup.draw, drawn, row, settings);
  });
}

// How many blocks should split the `pieces` of each of `groups`, to fill the GPU.
int slices_for(int64_t groups, int64_t pieces) {
  return pieces == 1 ? 1 : std::min(pieces, ceil_div(16 * multiprocessors(), groups));
}

template <class T, bool kLog>
void draw(const Context& context, const SampleJob& job) {
  const SampleCall& call = job.call;
  const SampleLayout& layout = job.layout;
  const int64_t lookups = call.sharers * call.draws;
  if (call.filtered) apply_filters(context, job);

  if (layout.short_row) {
    const int lane_bits = bit_length((call.classes - 1) / kRun);
    const int64_t held = std::min<int64_t>(kThreads >> lane_bits, call.distributions);
    const int64_t groups = ceil_div(call.distributions, held);
    const int slices = slices_for(groups, ceil_div(held * lookups, kThreads));
    return launch(context, draw_from_short_rows<T, kLog>, {groups * slices, kThreads}, job,
                  lane_bits, slices);
  }

  const Grid tile_grid{ceil_div(call.distributions * layout.tiles, kWarps), kThreads};
  if (!call.filtered) launch(context, summarize_tiles<T, kLog>, tile_grid, job);
  const bool self_scanned = !layout.tabled && layout.tiles <= kSelfScannedTiles;
  if (!self_scanned) {
    const auto scan = scan_tiles<ScaleFor<T, kLog>>;
    launch(context, scan, scan_grid(scan, call.distributions, layout.tiles), job);
  }
  if (!layout.tabled) {
    const int warps = std::min<int64_t>(std::max(lookups, ceil_div(layout.tiles, kWarp)), kWarps);
    const int slices = slices_for(call.distributions, ceil_div(lookups, warps));
    const int64_t shared = self_scanned ? layout.tiles * sizeof(TileRecord) : 0;
    return launch(context, draw_from_tiles<T, kLog>,
                  {call.distributions * slices, warps * kWarp, shared}, job, slices);
  }

  launch(context, write_ends<T, kLog>, tile_grid, job);
  if (call.method == Method::kResidual) take_whole_copies(context, job);
  const int64_t entries = (int64_t{1} << layout.guide_bits) + 1;
  launch(context, write_guide, item_grid(call.distributions, entries), job, entries);
  if (uses_spacings(call.method)) return draw_sorted(context, job);
  launch(context, draw_from_table<T>, item_grid(call.distributions, lookups), job);
}

}  // namespace

void multinomial(const Context& context, const SampleCall& call) {
  // A shard has at most the lookups that the workspace was sized for, and so needs no more room.
  const SampleJob job{{call.classes, call.sharers * call.draws, call.method, call.filtered}, call};
  require_room(call.workspace, job.layout);
  dispatch_weighted(call, [&](auto element, auto log) {
    draw<decltype(element), decltype(log)::value>(context, job);
  });
}

}  // namespace jaxfix
