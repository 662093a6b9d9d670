#include "core/ops/mean_weight.h"
#include "cuda/platform/workspace.cuh"
#include "cuda/rows/stages.h"

namespace jaxfix::cuda {
namespace {

template <class Scale>
__global__ void write_means(PerRow<RowSummary> summaries,
                            const __grid_constant__ MeanWeightCall call) {
  if (const int64_t row = grid_thread(); row < call.distributions)
    store_mean_weight<Scale>(call, row, *summaries.of(row));
}

}  // namespace

void mean_weight(const Context& context, const MeanWeightCall& call) {
  const KeptLayout layout(call.classes);
  require_room(call.workspace, layout);
  const TileMasses masses = summarize_tiles(context, plan_tile_pass(call, context.device), call,
                                            {call.workspace, layout.records});
  const TileEnds tiles = scan_tiles(context, plan_tile_scan(call, context.device), call, masses,
                                    {call.workspace, layout.summary});
  dispatch_weighted(call, [&](auto element, auto log) {
    launch(context, write_means<ScaleFor<decltype(element), decltype(log)::value>>,
           item_grid(call.distributions, 1), tiles.summaries, call);
  });
}

}  // namespace jaxfix::cuda
