// The kernels of sample_logits in which filtering and drawing meet.
#pragma once

#include "cuda/draw/by_block.cuh"
#include "cuda/filter/kept_set.cuh"
#include "cuda/filter/stages.h"
#include "cuda/filter/top_p_judge.cuh"

namespace jaxfix::cuda {

// The first trial that top-p plainly keeps, or null. That spares the search for the kept set.
template <class T, class Records>
__device__ __forceinline__ const Drawn<Wide<T>>* plainly_kept(Block& block, LongRow<T>& row,
                                                              const Settings& settings,
                                                              const Records& all,
                                                              const Drawn<Wide<T>>* trials) {
  using Real = Wide<T>;
  const TopPJudge<Real> judge(settings, all.row);
  Real low = settings.min_p_floor(LogitScale<Real>::value(all.row.ordered_top));
  int first = 0;
#pragma unroll 1
  for (;; ++first) {
    if (first == kTrials) return nullptr;
    if (trials[first].value < low) continue;
    low = trials[first].value;  // If this trial is cut, so is any lower one.
    const Verdict verdict = judge.by_records(block, all, low);
    if (verdict == Verdict::kKept) return &trials[first];
    if (verdict == Verdict::kTooClose) break;
  }
  Verdict verdicts[kTrials];
  judge.by_reading(row, low, {trials[0].value, trials[1].value, trials[2].value, trials[3].value},
                   verdicts);
#pragma unroll
  for (int i = 0; i < kTrials; ++i) {
    if (i < first || trials[i].value < low || verdicts[i] == Verdict::kCut) continue;
    return verdicts[i] == Verdict::kKept ? &trials[i] : nullptr;
  }
  return nullptr;
}

// A cluster for each row, which has one key. The records stay in shared memory.
template <class T>
__global__ void __launch_bounds__(kMostFilterThreads, 1)
    filter_and_draw(const __grid_constant__ SearchLayout memory, const TileSurvey survey,
                    const SingleDrawWords single_draw_words,
                    const __grid_constant__ SampleCall call) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  using Records = RecordsInRegisters<Scale, kSelfScannedTiles / kLeastFilterThreads>;
  // The survey read the last rows last, so those are still in the cache.
  const int64_t distribution = call.distributions - 1 - cluster_id();
  Block block;
  await_earlier_launch();
  // Every load starts before the first is needed.
  Records thread_records(block, survey.records.of(distribution), tiles_of(call));
  const bool has_word = threadIdx.x < single_draw_words.count;
  const uint64_t word = has_word ? single_draw_words.of(distribution)[threadIdx.x] : 0;
  const Settings settings(call, distribution);
  TileRecord* records = shared_at<TileRecord>(memory.records);
  LongRow<T> row(call.view<T>(distribution), call.classes, survey_for<Real>(settings, call.classes),
                 records, memory);
  const auto store = [&](int64_t index, const RowSummary& summary) {
    if (row.group().block() == 0 && threadIdx.x == 0)
      store_draw<T>(call, distribution, distribution, 0, index, summary, settings);
  };
  __shared__ uint64_t words[1 + kTrials];
  if (has_word) words[threadIdx.x] = word;
  thread_records.write(records);
  const RowSummary summary = thread_records.summarize(block, settings, false);
  if (summary.fault != Fault::kNone) return store(-1, summary);
  const Real top = Scale::value(summary.ordered_top);

  const Drawn<Real>* trials = nullptr;
  if (settings.has_trials(call.classes)) {
    thread_records.scan(block, summary, settings.temperature);
    trials = draw_by_block<kLeastFilterThreads / kTrials>(
        block, row.logits, row.classes, settings.temperature, Cutoff<Real>{}, thread_records,
        {words[1], words[2], words[3], words[4]});
    if (!call.logprobs && can_estimate_top_p(settings, call.classes)) {
      if (const auto* trial = plainly_kept(block, row, settings, thread_records, trials))
        return store(trial->index, thread_records.row);
    }
  }

  Cutoff<Real> cutoff;
  if (has_filters(settings, call.classes)) {
    const KeptSet<Real> kept = find_kept_set(block, row, settings, top);
    weigh_kept_set(row, kept, settings, top, row.group().in_block(records, 0));
    cutoff = kept.cutoff;
  }
  if (row.group().block() > 0) return;
  Records kept(block, records, row.tiles);
  kept.scan(block, summary, settings.temperature);
#pragma unroll 1
  for (int i = 0; trials && i < kTrials; ++i) {
    if (cutoff.keeps(trials[i].value, trials[i].index)) return store(trials[i].index, kept.row);
  }
  const Drawn<Real>* drawn =
      draw_by_block<kTile / 2>(block, row.logits, row.classes, settings.temperature, cutoff, kept,
                               {settings.word(words[0])});
  store(drawn->index, kept.row);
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
    const int64_t index = first_kept(call.view<T>(distribution), trials,
                                     kept.cutoffs.of<LogitScale<Wide<T>>>(distribution), -1);
    if (index >= 0) store_draw<T>(call, distribution, row, 0, index, summary, settings);
  });
}

}  // namespace jaxfix::cuda
