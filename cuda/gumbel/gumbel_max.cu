#include "cuda/gumbel/gumbel_max.cuh"
#include "cuda/gumbel/stages.h"

namespace jaxfix::cuda {

namespace {

// A cluster for each result row.
template <class T>
__global__ void __launch_bounds__(kMostGumbelThreads, 2)
    gumbel_max_row(const KeptRows kept, const __grid_constant__ SampleCall call) {
  using Scale = LogitScale<Wide<T>>;
  const uint32_t sharers = call.sharers, distribution = uint32_t(cluster_id()) / sharers;
  const int64_t row = call.row(distribution, uint32_t(cluster_id()) % sharers);
  const Settings settings(call, distribution);
  const Stream stream = call.keys.stream(row);
  Cluster cluster;
  Block block;
  await_earlier_launch();
  const RowSummary summary = *kept.summaries.of(distribution);
  const auto store = [&](int64_t index) {
    if (cluster.block() == 0 && threadIdx.x == 0)
      store_draw<T>(call, distribution, row, 0, index, summary, settings);
  };
  if (summary.fault != Fault::kNone) return store(-1);
  const GumbelRow<T> gumbel{call.view<T>(distribution),
                            static_cast<uint32_t>(call.classes),
                            kept.cutoffs.of<Scale>(distribution),
                            {Scale::value(summary.ordered_top), settings.temperature},
                            stream};
  store(gumbel_max_of_tiles(cluster, block, gumbel, kept.masses.records.of(distribution),
                            summary.ordered_top));
}

}  // namespace

void draw_gumbel_max(const Context& context, const Grid& grid, const SampleCall& call,
                     const KeptRows& kept) {
  dispatch_logits(call, [&](auto element) {
    launch(context, gumbel_max_row<decltype(element)>, grid, kept, call);
  });
}

}  // namespace jaxfix::cuda
