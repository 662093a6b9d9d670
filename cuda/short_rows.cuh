// Draws with replacement from short rows, in one kernel with the running sums in shared memory.
#pragma once

#include "cuda/lookup.cuh"

namespace jaxfix {

inline constexpr int kTinyClasses = 8;

// A thread for each lookup, which reads the whole row into registers.
template <class T, bool kLog>
__global__ void draw_from_tiny_rows(const __grid_constant__ SampleJob job) {
  using Scale = ScaleFor<T, kLog>;
  const SampleCall& call = job.call;
  const int64_t lookups = call.sharers * call.draws, item = grid_thread();
  if (item >= call.distributions * lookups) return;
  const int64_t distribution = lookups == 1 ? item : quotient(item, lookups);
  const T* values = call.weights_of<T>(distribution);
  Wide<T> x[kTinyClasses];
  Bits<Wide<T>> top = 0;
#pragma unroll
  for (int i = 0; i < kTinyClasses; ++i) {
    x[i] = i < call.classes ? widen(values[i]) : Scale::kAbsent;
    top = max(top, Scale::rank(x[i]));
  }
  const Settings settings(call, distribution);
  const Wide<T> floor = kLog && call.filters ? job.filter(distribution).floor : Scale::kAbsent;
  const Scale scale(Scale::value(top), settings.temperature);
  RowSummary row{top, 0, 0, settings.fault<Scale>(top)};
  uint64_t ends[kTinyClasses];
#pragma unroll
  for (int i = 0; i < kTinyClasses; ++i)
    ends[i] = row.total += to_mass(scale.relative(above_floor<Scale>(x[i], floor)));
  const Lookup lookup(call, distribution, item - distribution * lookups);
  const uint64_t point = lookup.point(call, settings.word(lookup.word(job)), row.total);
  int index = 0;
#pragma unroll
  for (const uint64_t end : ends) index += end <= point;
  store_draw<T>(call, distribution, lookup.row, lookup.draw, row.fault == Fault::kNone ? index : -1,
                row, settings);
}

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

template <class T, bool kLog>
void draw_short(const Context& context, const SampleJob& job) {
  const SampleCall& call = job.call;
  const int64_t lookups = call.sharers * call.draws;
  if (call.classes <= kTinyClasses && lookups <= 2) {
    return launch(context, draw_from_tiny_rows<T, kLog>, item_grid(call.distributions, lookups),
                  job);
  }
  const int lane_bits = bit_length((call.classes - 1) / kRun);
  const int64_t held = std::min<int64_t>(kThreads >> lane_bits, call.distributions);
  const int64_t groups = ceil_div(call.distributions, held);
  const int slices =
      std::min(ceil_div(held * lookups, kThreads), ceil_div(16 * multiprocessors(), groups));
  launch(context, draw_from_short_rows<T, kLog>, {groups * slices, kThreads}, job, lane_bits,
         slices);
}

}  // namespace jaxfix
