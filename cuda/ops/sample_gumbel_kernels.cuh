// The kernel of method="gumbel" in which filtering and drawing meet.
#pragma once

#include "cuda/filter/kept_set.cuh"
#include "cuda/filter/stages.h"
#include "cuda/gumbel/gumbel_max.cuh"
#include "cuda/rows/records.cuh"

namespace jaxfix::cuda {

// For a kept set that is small. A lane puts off its class until it finds another, so that most
// warps make noise once. The whole cluster calls this.
template <class T>
__device__ __forceinline__ uint32_t gumbel_max_of_few(LongRow<T>& row, const GumbelRow<T>& gumbel,
                                                      Wide<T> low) {
  GumbelScore best;
  uint32_t waiting = row.classes;
  row.for_each_tile(keeps_any(row, gumbel.cutoff, low), [&](int tile, const Run<T, true>& run) {
    uint32_t members = 0;
#pragma unroll
    for (int i = 0; i < kRun; ++i) members |= (run.value[i] >= low) << i;
#pragma unroll 1
    for (; members != 0; members &= members - 1) {
      if (waiting < row.classes) best = gumbel.best_with(waiting, best);
      waiting = row.class_at(tile, __ffs(members) - 1);
    }
  });
  return GumbelScore{row.group().minimum(gumbel.best_with(waiting, best).bits)}.index();
}

// A cluster for each row, which has one key.
template <class T>
__global__ void __launch_bounds__(kMostFilterThreads, 1)
    filter_and_gumbel_max(const __grid_constant__ SearchLayout memory, const TileSurvey survey,
                          const __grid_constant__ SampleCall call) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  // The survey read the last rows last, so those are still in the cache.
  const int64_t distribution = call.distributions - 1 - cluster_id();
  const Settings settings(call, distribution);
  TileRecord* records = survey.records.of(distribution);
  __shared__ Stream stream;
  if (threadIdx.x == 0) stream = call.keys.stream(distribution);
  Block block;
  LongRow<T> row(call.view<T>(distribution), call.classes, survey_for<Real>(settings, call.classes),
                 records, memory);
  await_earlier_launch();
  RowSummary summary{row.ordered_top(block)};
  summary.fault = settings.fault<Scale>(summary.ordered_top);
  int64_t drawn = -1;
  if (summary.fault == Fault::kNone) {
    const Real top = Scale::value(summary.ordered_top);
    const bool filtered = settings.greedy() || has_filters(settings, call.classes);
    const KeptSet<Real> kept =
        filtered ? find_kept_set(block, row, settings, top) : KeptSet<Real>{};
    const GumbelRow<T> gumbel{
        row.logits, row.classes, kept.cutoff, {top, settings.temperature}, stream};
    drawn = kept.listed && kept.cutoff.floor >= settings.deepest_with_mass(top)
                ? gumbel_max_of_few(row, gumbel, kept.cutoff.floor)
                : gumbel_max_of_tiles(row.group(), block, gumbel, records, summary.ordered_top);
    if (call.logprobs && filtered) weigh_kept_set(row, kept, settings, top, records);
  }
  if (row.group().block() > 0) return;
  if (call.logprobs) summary = sum_records<Scale>(block, settings, records, call.classes);
  if (threadIdx.x == 0)
    store_draw<T>(call, distribution, distribution, 0, drawn, summary, settings);
}

}  // namespace jaxfix::cuda
