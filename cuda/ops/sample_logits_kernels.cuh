// The kernels of sample_logits in which filtering and drawing meet.
#pragma once

#include "cuda/draw/by_block.cuh"
#include "cuda/filter/kept_set.cuh"
#include "cuda/filter/stages.h"

namespace jaxfix::cuda {

// A cluster for each row, which has one key. The records stay in shared memory.
template <class T>
__global__ void __launch_bounds__(kFilterThreads, kResidentFilterBlocks<T>)
    filter_and_draw(const __grid_constant__ SearchLayout memory, const TileSurvey survey,
                    const __grid_constant__ SampleCall call) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  using Held = HeldRecords<Scale, kSelfScannedTiles / kFilterThreads>;
  // The survey read the last rows last, so those are still in the cache.
  const int64_t distribution = call.distributions - 1 - cluster_id();
  const Settings settings(call, distribution);
  __shared__ uint64_t words[kTrials + 1];
  if (threadIdx.x <= kTrials) {
    const bool trial = threadIdx.x < kTrials;
    words[threadIdx.x] = word64(call.keys.stream(distribution),
                                trial ? Purpose::kTrial : Purpose::kDraw, threadIdx.x % kTrials);
  }
  Cluster team;
  Block block;
  TileRecord* records = shared_at<TileRecord>(memory.records);
  LongRow<T> row(team, call.weights_of<T>(distribution), call.classes, records, memory);
  const auto store = [&](int64_t index, const RowSummary& summary) {
    if (team.block() == 0 && threadIdx.x == 0)
      store_draw<T>(call, distribution, distribution, 0, index, summary, settings);
  };

  await_earlier_launch();
  row.for_each_record([&](int tile) { records[tile] = survey.records.of(distribution)[tile]; });
  const uint64_t top_rank = row.top_rank(block);
  const Real top = Scale::value(top_rank);
  const Fault fault = settings.fault<Scale>(top_rank);
  if (fault != Fault::kNone) return store(-1, {top_rank, 0, 0, fault});

  const Drawn<Real>* trials = nullptr;
  if (settings.has_trials(call.classes)) {
    Held all(block, records, row.tiles);
    all.scan(block, settings, false);
    trials = draw_by_block<kFilterThreads / kTrials>(block, row.logits, row.classes,
                                                     settings.temperature, Scale::kAbsent, all,
                                                     {words[0], words[1], words[2], words[3]});
    // A trial that is plainly kept spares the search, unless the log-probability needs it.
    if (!call.logprobs && can_estimate_top_p(settings, call.classes)) {
      Real least_possible = settings.min_p_floor(top);
#pragma unroll 1
      for (int i = 0; i < kTrials; ++i) {
        if (trials[i].value < least_possible) continue;
        const Verdict verdict = judge_by_top_p(block, row, settings, all, trials[i].value);
        if (verdict == Verdict::kKept) return store(trials[i].index, all.row);
        if (verdict == Verdict::kTooClose) break;
        least_possible = trials[i].value;
      }
    }
  }

  Real floor = Scale::kAbsent;
  if (cuts_any(settings, call.classes)) {
    const KeptSet<Real> kept = find_kept_set(block, row, settings, top);
    weigh_kept_set(row, kept, top, settings.temperature, team.in_block(records, 0));
    floor = kept.floor;
  }
  if (team.block() > 0) return;
  Held kept(block, records, row.tiles);
  kept.scan(block, settings, false);
#pragma unroll 1
  for (int i = 0; trials && i < kTrials; ++i) {
    if (trials[i].value >= floor) return store(trials[i].index, kept.row);
  }
  store(draw_by_block<kTile / 2>(block, row.logits, row.classes, settings.temperature, floor, kept,
                                 {settings.word(words[kTrials])})
            ->index,
        kept.row);
}

// A thread for each result row. A trial that the filters keep takes the place of the row's draw.
template <class T>
__global__ void prefer_kept_trials(const KeptRows kept, const __grid_constant__ SampleCall call) {
  for_each_item(call.distributions, call.sharers, [&](int64_t distribution, int64_t sharer) {
    const Settings settings(call, distribution);
    const RowSummary summary = *kept.summaries.of(distribution);
    if (summary.fault != Fault::kNone || !settings.has_trials(call.classes)) return;
    const int64_t row = call.row(distribution, sharer);
    const int32_t* trials =
        reinterpret_cast<const int32_t*>(call.row_workspace.data) + row * kTrials;
    const int64_t index = first_kept(call.weights_of<T>(distribution), trials,
                                     kept.floors.of<LogitScale<Wide<T>>>(distribution), -1);
    if (index >= 0) store_draw<T>(call, distribution, row, 0, index, summary, settings);
  });
}

}  // namespace jaxfix::cuda
