// Draws in one kernel, with every class's running sum in shared memory.
#include "cuda/draw/lookup.cuh"

namespace jaxfix::cuda {

namespace {

template <class T, bool kLog>
__global__ void __launch_bounds__(kMaxBlockThreads)
    search_shared_classes(const __grid_constant__ DrawJob job, const SharedClassesShape shape,
                          int slices) {
  using Scale = ScaleFor<T, kLog>;
  uint64_t* sums = dynamic_shared<uint64_t>();
  __shared__ Bits<Wide<T>> tops[kPassThreads];  // By distribution, or by tile if they have several.
  __shared__ TileRecord tiles[kWarp];           // For rows of several tiles.
  __shared__ double factors[kWarp];
  const SampleCall& call = job.call;
  const int lane_bits = shape.lane_bits, lanes = 1 << lane_bits, width = min(lanes, kWarp);
  const int64_t first = int64_t{blockIdx.x / slices} * shape.block_rows;
  const int block_rows =
      static_cast<int>(min<int64_t>(shape.block_rows, call.distributions - first));

  const int64_t own = first + min<int>(threadIdx.x >> lane_bits, block_rows - 1);
  const float temperature = Settings(call, own).temperature;
  const auto run = kept_run<T, kLog>(job, own, (threadIdx.x & (lanes - 1)) * kRun);
  const auto top = group_max(run.ordered_top(), width);
  if ((threadIdx.x & (width - 1)) == 0) tops[threadIdx.x >> min(lane_bits, 5)] = top;
  uint64_t own_sums[kRun];
  run.running_sums(top, temperature, own_sums, width);
#pragma unroll
  for (int i = 0; i < kRun; ++i) sums[threadIdx.x * (kRun + 1) + i] = own_sums[i];
  __syncthreads();

  if (lanes > kWarp) {
    if (warp_id() == 0) {
      const int tile = lane_id(), row_tiles = lanes / kWarp;
      const int64_t distribution = first + min(tile >> (lane_bits - 5), block_rows - 1);
      TileRecord record{0, Scale::ordered_bits(Scale::kAbsent)};
      if (tile < block_warps()) record = {sums[padded((tile + 1) * kTile - 1)], tops[tile]};
      const RowSummary row{group_max<Bits<Wide<T>>>(record.ordered_top, row_tiles)};
      const RowScale<Scale> scale(row, Settings(call, distribution).temperature);
      tiles[tile] = {group_scan(scale.mass(record), row_tiles), row.ordered_top};
      factors[tile] = scale.factor(record.ordered_top);
    }
    __syncthreads();
  }

  const int64_t items = call.sharers * shape.row_items, step = int64_t{slices} * blockDim.x;
  for (int64_t item = blockIdx.x % slices * blockDim.x + threadIdx.x; item < block_rows * items;
       item += step) {
    const int local = block_rows == 1 ? 0 : items == 1 ? item : quotient(item, items);
    const int64_t distribution = first + local;
    const Lookup lookup(call, distribution, item - local * items, shape.row_items);
    const Settings settings(call, distribution);
    const int start = (local << lane_bits) * kRun;
    const int first_tile = start / kTile, last_tile = first_tile + lanes / kWarp - 1;
    RowSummary row{};
    row.ordered_top = lanes > kWarp ? tiles[last_tile].ordered_top : tops[local];
    row.total = lanes > kWarp ? tiles[last_tile].mass : sums[padded(start + lanes * kRun - 1)];
    row.fault = settings.fault<Scale>(row.ordered_top);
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
      for (int half = shape.span / 2; half > 0; half /= 2) {
        if (ends_by(sums[padded(begin + half - 1)], factor, offset)) begin += half;
      }
      return begin - start;
    };
    const bool valid = row.fault == Fault::kNone;
    if (JAXFIX_RARELY(shape.thread_draws > 1)) {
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

}  // namespace

void draw_from_shared_classes(const Context& context, const DrawPlan& plan, const DrawJob& job) {
  dispatch_maskable(job.call, [&](auto element, auto log) {
    launch(context, search_shared_classes<decltype(element), decltype(log)::value>, plan.draw, job,
           plan.shared_classes, static_cast<int>(plan.slices));
  });
}

}  // namespace jaxfix::cuda
