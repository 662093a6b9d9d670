// A thread for each draw, or each probability.
#include "core/table/row.h"
#include "cuda/rows/tiles.cuh"
#include "cuda/table/stages.h"

namespace jaxfix::cuda {

namespace {

// The first index below `count` that is not `before`, or the last. Each step tests three at once,
// which halves the chain of loads that a draw waits for.
template <class Before>
__device__ __forceinline__ uint32_t search_by_quarters(uint32_t count, Before before) {
  const uint32_t last = count - 1;
  uint32_t first = 0;
  for (int shift = (bit_length(last | 1) - 1) & ~1; shift >= 0; shift -= 2) {
    uint32_t passed = 0;
#pragma unroll
    for (uint32_t quarter = 1; quarter < 4; ++quarter) {
      const uint32_t end = first + (quarter << shift) - 1;
      passed += uint32_t{end < last} & uint32_t{before(min(end, last))};
    }
    first += passed << shift;
  }
  return first;
}

template <class T, bool kLog>
__global__ void search_table(const __grid_constant__ TableSampleCall call) {
  for_each_item(call.distributions, call.draws, [&](int64_t row, int64_t draw) {
    const TableRow<ScaleFor<T, kLog>> table(call, row);
    const uint64_t word =
        word64(call.keys.stream(row), Purpose::kDraw, word_index(call.method, draw));
    const uint64_t point = table.points(call)(draw, word);
    uint32_t index = 0;
    Fault fault = table.fault();
    if (fault == Fault::kNone) {
      const TileUnderPoint tile = table.tile_under(
          point, search_by_quarters(table.tiles(),
                                    [&](uint32_t t) { return table.tile_ends_by(t, point); }));
      const uint32_t first = table.first_class(tile, search_by_quarters(kTileRuns, [&](uint32_t r) {
                                                 return tile.passes(tile.run_ends[r]);
                                               }));
      const auto run = Run<T, kLog>::consecutive(call.view<T>(row), call.classes, first);
      uint64_t ends[kRun];
      fault = table.sum_run(tile, first, run.value, ends);
      index = first;
#pragma unroll
      for (const uint64_t end : ends) index += tile.passes(end);
    }
    call.store(row, draw, index, fault);
  });
}

template <class T, bool kLog>
__global__ void divide_by_totals(const __grid_constant__ TableProbabilityCall call) {
  for_each_item(call.distributions, call.list.count, [&](int64_t row, int64_t i) {
    const int32_t index = call.list.at(call.list.start_of(row) + i, call.classes);
    call.out[row * call.list.count + i] =
        TableRow<ScaleFor<T, kLog>>(call, row).probability(call.view<T>(row), index);
  });
}

}  // namespace

void draw_from_table(const Context& context, const Grid& grid, const TableSampleCall& call) {
  dispatch_weighted(call, [&](auto element, auto log) {
    launch(context, search_table<decltype(element), decltype(log)::value>, grid, call);
  });
}

void write_probabilities(const Context& context, const Grid& grid,
                         const TableProbabilityCall& call) {
  dispatch_weighted(call, [&](auto element, auto log) {
    launch(context, divide_by_totals<decltype(element), decltype(log)::value>, grid, call);
  });
}

}  // namespace jaxfix::cuda
