// A thread for each draw, or each probability.
#include "core/table/row.h"
#include "cuda/rows/tiles.cuh"
#include "cuda/table/stages.h"

namespace jaxfix::cuda {

namespace {

template <class T, bool kLog>
__global__ void search_table(const __grid_constant__ TableSampleCall call) {
  for_each_item(call.distributions, call.draws, [&](int64_t row, int64_t draw) {
    const TableRow<ScaleFor<T, kLog>> table(call, row);
    const uint64_t point = table.point_of(word64(call.keys.stream(row), Purpose::kDraw, draw));
    int64_t drawn = -1;
    if (table.fault() == Fault::kNone) {
      const RunUnderPoint run = table.run_under(point, table.tile_under(point));
      const T* values = call.weights_of<T>(row);
      drawn = table.class_under(
          run, Run<T, kLog>::consecutive(values, call.classes, run.first_class).value);
    }
    call.out.store(row * call.draws + draw, drawn);
    if (draw == 0) call.faults[row] = table.fault();
  });
}

template <class T, bool kLog>
__global__ void divide_by_totals(const __grid_constant__ TableProbabilityCall call) {
  for_each_item(call.distributions, call.list.count, [&](int64_t row, int64_t i) {
    const int32_t index = call.list.at(call.list.start_of(row) + i, call.classes);
    call.out[row * call.list.count + i] =
        TableRow<ScaleFor<T, kLog>>(call, row).probability(call.weights_of<T>(row), index);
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
