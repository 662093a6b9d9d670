#include "cuda/gumbel/race.cuh"
#include "cuda/gumbel/stages.h"

namespace jaxfix::cuda {

namespace {

// A cluster for each result row.
template <class T>
__global__ void __launch_bounds__(kMostGumbelThreads, 2)
    race_row(const KeptRows kept, const __grid_constant__ SampleCall call) {
  using Scale = LogitScale<Wide<T>>;
  const uint32_t sharers = call.sharers, distribution = uint32_t(cluster_id()) / sharers;
  const int64_t row = call.row(distribution, uint32_t(cluster_id()) % sharers);
  const Settings settings(call, distribution);
  const Stream stream = call.keys.stream(row);
  Cluster team;
  Block block;
  await_earlier_launch();
  const RowSummary summary = *kept.summaries.of(distribution);
  const auto store = [&](int64_t index) {
    if (team.block() == 0 && threadIdx.x == 0)
      store_draw<T>(call, distribution, row, 0, index, summary, settings);
  };
  if (summary.fault != Fault::kNone) return store(-1);
  const Field<T> field{call.view<T>(distribution),
                       static_cast<uint32_t>(call.classes),
                       kept.cutoffs.of<Scale>(distribution),
                       {Scale::value(summary.top_rank), settings.temperature},
                       stream};
  store(race_tiles(team, block, field, kept.masses.records.of(distribution), summary.top_rank));
}

}  // namespace

void race_kept_classes(const Context& context, const Grid& grid, const SampleCall& call,
                       const KeptRows& kept) {
  dispatch_float(call.dtype, [&](auto element) {
    launch(context, race_row<decltype(element)>, grid, kept, call);
  });
}

}  // namespace jaxfix::cuda
