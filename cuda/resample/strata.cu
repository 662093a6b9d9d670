// Systematic and stratified draws. Each class counts the points below its end, and gets the draws
// between that count and the one before (Murray, Lee and Jacob, 2016).
#include "cuda/resample/stages.h"
#include "cuda/rows/records.cuh"
#include "cuda/rows/tiles.cuh"

namespace jaxfix::cuda {

namespace {

__device__ __noinline__ uint64_t uniform_in_stratum(Stream stream, uint32_t stratum,
                                                    uint64_t total) {
  return multiply_high(word64(stream, Purpose::kDraw, stratum), total);
}

// The whole block calls this.
template <class T, bool kLog>
__device__ __forceinline__ ScannedRow scan_any_row(const SampleCall& call, const TileEnds& tiles,
                                                   int64_t distribution, const Settings& settings) {
  if (tiles.scanned) return {tiles.records.of(distribution), *tiles.summaries.of(distribution)};
  TileRecord* records =
      tiles.records ? tiles.records.of(distribution) : dynamic_shared<TileRecord>();
  if (!tiles.records) {
    const auto run =
        Run<T, kLog>::consecutive(call.view<T>(distribution), call.classes, threadIdx.x * kRun);
    const TileRecord record = run.summarize(1);
    if (lane_id() == 0 && warp_id() < tiles_of(call)) records[warp_id()] = record;
    __syncthreads();
  }
  return scan_in_block<ScaleFor<T, kLog>>(records, tiles_of(call), settings);
}

// The draws that a warp settles at once. An odd number to a lane keeps the lanes on their own
// banks.
constexpr int kLaneDraws = kRun + 1, kWindow = kLaneDraws * kWarp;

// Gives each draw from `first` to `end` the first class of a tile whose count is above it. Each
// class marks its first draw in a window, and a running maximum fills in the rest. `counts` has
// this lane's classes, after the one before them.
__device__ __forceinline__ void write_counted(const uint32_t (&counts)[kRun + 1], uint32_t* window,
                                              uint32_t first_class, uint32_t first, uint32_t end,
                                              Indices out, int64_t row_start) {
  uint32_t* own = window + lane_id() * kLaneDraws;
#pragma unroll 1
  for (; first < end; first += kWindow) {
#pragma unroll
    for (int i = 0; i < kLaneDraws; ++i) window[i * kWarp + lane_id()] = 0;
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const uint32_t start = max(counts[i], first);
      if (start < counts[i + 1] && start - first < kWindow)
        window[start - first] = first_class + lane_id() * kRun + i;
    }
    __syncwarp();
    uint32_t marks[kLaneDraws], latest = 0;
#pragma unroll
    for (int i = 0; i < kLaneDraws; ++i) marks[i] = latest = max(latest, own[i]);
    const uint32_t earlier = __ballot_sync(kAllLanes, latest > 0) & ((1u << lane_id()) - 1);
    latest = __shfl_sync(kAllLanes, latest, bit_length(earlier | 1) - 1) * (earlier != 0);
#pragma unroll
    for (int i = 0; i < kLaneDraws; ++i) own[i] = max(marks[i], latest);
    __syncwarp();
    const auto write = [&](auto* drawn) {
#pragma unroll
      for (int i = 0; i < kWindow; i += kWarp) {
        if (first + lane_id() + i < end)
          drawn[row_start + first + lane_id() + i] = window[lane_id() + i];
      }
    };
    out.wide ? write(static_cast<int64_t*>(out.data)) : write(static_cast<int32_t*>(out.data));
  }
}

// A tile's warp writes its draws up to the end of a segment. Where they go on, each further
// segment's warp finds that tile and takes over.
template <class T, bool kLog>
__global__ void __launch_bounds__(kPassThreads, 4)
    count_points(const __grid_constant__ SampleCall call, const TileEnds tiles, uint32_t slices) {
  __shared__ uint32_t windows[kPassWarps][kWindow];
  const uint32_t index = blockIdx.x / slices, sharers = call.sharers, draws = call.draws;
  const int64_t distribution = index / sharers, row = call.row(distribution, index % sharers);
  const int item = blockIdx.x % slices * kPassWarps + warp_id();
  const uint32_t segment_start = max(item - tiles_of(call) + 1, 0) * uint32_t{kSegmentDraws};
  const auto segment_end = [&](uint32_t draw) {
    return min((draw | (kSegmentDraws - 1)) + 1, draws);
  };
  const Stream stream = call.keys.stream(row);
  const uint64_t first_word = word64(stream, Purpose::kDraw, 0);
  if (const int64_t own = int64_t{item} * kTile + lane_id() * kRun; own < call.classes)
    prefetch(call.view<T>(distribution).stored + own);
  await_earlier_launch();
  const ScannedRow scanned =
      scan_any_row<T, kLog>(call, tiles, distribution, Settings(call, distribution));
  const RowSummary& summary = scanned.summary;
  if (item == 0 && lane_id() == 0) call.faults[row] = summary.fault;
  if (segment_start >= draws) return;
  if (summary.fault != Fault::kNone) {
    if (item > 0 && segment_start == 0) return;
    for (uint32_t draw = segment_start + lane_id(); draw < segment_end(segment_start);
         draw += kWarp)
      call.out.store(row * draws + draw, -1);
    return;
  }

  const Shares shares(draws, summary.total);
  const uint64_t first_uniform = multiply_high(first_word, summary.total);
  const auto systematic = [&](uint32_t) { return first_uniform; };
  const auto either = [&](uint32_t stratum) {
    return call.method == Method::kSystematic ? first_uniform
                                              : uniform_in_stratum(stream, stratum, summary.total);
  };
  const auto points_below = [&](uint64_t end) { return shares.points_below(end, either); };
  const auto ends_earlier = [&](uint64_t end) { return points_below(end) <= segment_start; };
  const int tile =
      segment_start == 0 ? item : find_tile(scanned.records, tiles_of(call), ends_earlier);
  const TileRecord record = scanned.records[tile];
  const uint64_t start = tile > 0 ? scanned.records[tile - 1].mass : 0;
  const uint32_t tile_first = points_below(start), first = max(tile_first, segment_start);
  const uint32_t end = min(points_below(record.mass), segment_end(first));
  if (first >= end || (segment_start > 0 && tile_first == segment_start)) return;

  uint64_t sums[kRun];
  Run<T, kLog>::consecutive(call.view<T>(distribution), call.classes,
                            int64_t{tile} * kTile + lane_id() * kRun)
      .running_sums(record.ordered_top, 1, sums);
  const double factor = RowScale<ScaleFor<T, kLog>>(summary, 1).factor(record.ordered_top);
  uint32_t counts[kRun + 1];
  const auto count = [&](auto uniform_of) {
#pragma unroll
    for (int i = 0; i < kRun; ++i)
      counts[i + 1] = shares.points_below(start + rescale(sums[i], factor), uniform_of);
  };
  call.method == Method::kSystematic ? count(systematic) : count(either);  // Spares a branch each.
  const uint32_t before = __shfl_up_sync(kAllLanes, counts[kRun], 1);
  counts[0] = lane_id() > 0 ? before : tile_first;
  write_counted(counts, windows[warp_id()], tile * kTile, first, end, call.out, row * draws);
}

}  // namespace

void count_strata(const Context& context, const StrataPlan& plan, const SampleCall& call,
                  const TileEnds& tiles) {
  dispatch_weighted(call, [&](auto element, auto log) {
    launch(context, count_points<decltype(element), decltype(log)::value>, plan.count, call, tiles,
           plan.slices);
  });
}

}  // namespace jaxfix::cuda
