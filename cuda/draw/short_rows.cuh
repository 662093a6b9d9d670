// Draws with replacement from short rows, in one kernel with the running sums in shared memory.
#pragma once

#include "cuda/draw/lookup.cuh"

namespace jaxfix::cuda {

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
  const Lookup lookup(call, distribution, item - distribution * lookups, call.draws);
  const uint64_t point = lookup.point(call, settings.word(lookup.word(job)), row.total);
  int index = 0;
#pragma unroll
  for (const uint64_t end : ends) index += end <= point;
  store_draw<T>(call, distribution, lookup.row, lookup.draw, row.fault == Fault::kNone ? index : -1,
                row, settings);
}

inline constexpr int kMostRowThreads = 1024;

// How blocks share the work.
struct ShortRowPlan {
  int lane_bits;  // 2^lane_bits threads hold a distribution. A block ends with its last tile.
  int held;       // Distributions in a block.
  int threads;
  int span;           // The classes that a search covers: a power of two, up to a tile.
  int slices;         // Blocks that split the lookups of the same distributions.
  int stretch;        // Draws of a result row that a thread makes at once, from one seed.
  int64_t stretches;  // In a result row.

  explicit ShortRowPlan(const SampleCall& call)
      : lane_bits(bit_length((call.classes - 1) / kRun)),
        held(std::max(kThreads >> lane_bits, 1)),
        threads(std::max<int>(ceil_div(call.classes, kTile) * kWarp, kThreads)),
        span(std::min(1 << bit_length(call.classes - 1), kTile)) {
    const int64_t lookups = std::min<int64_t>(held, call.distributions) * call.sharers * call.draws;
    const int64_t groups = ceil_div(call.distributions, held);
    const bool plenty =
        call.draws > 1 && lookups >= 2 * threads && groups * lookups >= 1024 * multiprocessors();
    stretch = plenty && call.method == Method::kIndependent ? kDrawsPerThread : 1;
    stretches = ceil_div(call.draws, stretch);
    const int64_t blocks = 16 * kThreads * multiprocessors() / threads;
    slices = std::min(ceil_div(lookups, threads * stretch), ceil_div(blocks, groups));
  }

  int64_t shared_bytes() const { return padded(threads * kRun) * sizeof(uint64_t); }
};

template <class T, bool kLog>
__global__ void __launch_bounds__(kMostRowThreads)
    draw_from_short_rows(const __grid_constant__ SampleJob job, const ShortRowPlan plan) {
  using Scale = ScaleFor<T, kLog>;
  uint64_t* sums = dynamic_shared<uint64_t>();
  __shared__ Bits<Wide<T>> tops[kThreads];  // By distribution, or by tile if they have several.
  __shared__ TileRecord tiles[kWarp];       // For rows of several tiles.
  __shared__ double factors[kWarp];
  const SampleCall& call = job.call;
  const int lane_bits = plan.lane_bits, lanes = 1 << lane_bits, width = min(lanes, kWarp);
  const int64_t first = int64_t{blockIdx.x / plan.slices} * plan.held;
  const int held = static_cast<int>(min<int64_t>(plan.held, call.distributions - first));

  const int64_t own = first + min<int>(threadIdx.x >> lane_bits, held - 1);
  const float temperature = Settings(call, own).temperature;
  const auto run = filtered_run<T, kLog>(job, own, (threadIdx.x & (lanes - 1)) * kRun);
  const auto top = group_max(run.top_rank(), width);
  if ((threadIdx.x & (width - 1)) == 0) tops[threadIdx.x >> min(lane_bits, 5)] = top;
  uint64_t own_sums[kRun];
  run.running_sums(top, temperature, own_sums, width);
#pragma unroll
  for (int i = 0; i < kRun; ++i) sums[threadIdx.x * (kRun + 1) + i] = own_sums[i];
  __syncthreads();

  if (lanes > kWarp) {
    if (warp_id() == 0) {
      const int tile = lane_id(), row_tiles = lanes / kWarp;
      const int64_t distribution = first + min(tile >> (lane_bits - 5), held - 1);
      TileRecord record{0, Scale::rank(Scale::kAbsent)};
      if (tile < block_warps()) record = {sums[padded((tile + 1) * kTile - 1)], tops[tile]};
      const RowSummary row{group_max<Bits<Wide<T>>>(record.top_rank, row_tiles)};
      const RowScale<Scale> scale(row, Settings(call, distribution).temperature);
      tiles[tile] = {group_scan(scale.mass(record), row_tiles), row.top_rank};
      factors[tile] = scale.factor(record.top_rank);
    }
    __syncthreads();
  }

  const int64_t items = call.sharers * plan.stretches, step = int64_t{plan.slices} * blockDim.x;
  for (int64_t item = blockIdx.x % plan.slices * blockDim.x + threadIdx.x; item < held * items;
       item += step) {
    const int local = held == 1 ? 0 : items == 1 ? item : quotient(item, items);
    const int64_t distribution = first + local;
    const Lookup lookup(call, distribution, item - local * items, plan.stretches);
    const Settings settings(call, distribution);
    const int start = (local << lane_bits) * kRun;
    const int first_tile = start / kTile, last_tile = first_tile + lanes / kWarp - 1;
    RowSummary row{};
    row.top_rank = lanes > kWarp ? tiles[last_tile].top_rank : tops[local];
    row.total = lanes > kWarp ? tiles[last_tile].mass : sums[padded(start + lanes * kRun - 1)];
    row.fault = settings.fault<Scale>(row.top_rank);
    const auto class_under = [&](uint64_t offset) {
      int begin = start;
      double factor = 1;
      if (lanes > kWarp) {
        const int tile =
            partition_point(first_tile, last_tile, [&](int t) { return tiles[t].mass <= offset; });
        if (tile > first_tile) offset -= tiles[tile - 1].mass;
        begin = tile * kTile;
        factor = factors[tile];
      }
      for (int half = plan.span / 2; half > 0; half /= 2) {
        if (ends_by(sums[padded(begin + half - 1)], factor, offset)) begin += half;
      }
      return begin - start;
    };
    const bool valid = row.fault == Fault::kNone;
    if (JAXFIX_RARELY(plan.stretch > 1)) {
      const int64_t first_draw = lookup.draw * kDrawsPerThread;
      uint64_t words[kDrawsPerThread];
      draw_words(call.keys.stream(lookup.row), first_draw, words);
#pragma unroll
      for (int i = 0; i < kDrawsPerThread; ++i) {
        if (first_draw + i >= call.draws) break;
        const int index =
            valid ? class_under(multiply_high(settings.word(words[i]), row.total)) : -1;
        store_draw<T>(call, distribution, lookup.row, first_draw + i, index, row, settings);
      }
    } else {
      const int index =
          valid ? class_under(lookup.point(call, settings.word(lookup.word(job)), row.total)) : -1;
      store_draw<T>(call, distribution, lookup.row, lookup.draw, index, row, settings);
    }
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
  const ShortRowPlan plan(call);
  const int64_t blocks = ceil_div(call.distributions, plan.held) * plan.slices;
  launch(context, draw_from_short_rows<T, kLog>, {blocks, plan.threads, plan.shared_bytes()}, job,
         plan);
}

}  // namespace jaxfix::cuda
