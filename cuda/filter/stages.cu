#include "cuda/filter/kept_set.cuh"
#include "cuda/filter/stages.h"
#include "cuda/platform/workspace.cuh"
#include "cuda/rows/records.cuh"
#include "cuda/rows/tile_pass.cuh"

namespace jaxfix::cuda {

namespace {

template <class T>
__global__ void __launch_bounds__(kPassThreads, kResidentPassBlocks<T>)
    write_survey(const TilePass pass, PerRow<TileRecord> out,
                 const __grid_constant__ FilteredRows rows,
                 const __grid_constant__ WordsToMake words) {
  release_next_launch();
  // A survey that starts early needs nothing from the launch ahead, but must not end before it.
  if (blockIdx.x + 1 == gridDim.x) await_earlier_launch();
  if (made_words(pass, words, rows.distributions)) return;
  const int64_t distribution = row_of_block(pass);
  const Settings settings(rows, distribution);
  const Survey survey = survey_for<Wide<T>>(settings, rows.classes);
  const Slope<Wide<T>> slope(settings.temperature);
  TileRecord* records = out.of(distribution);
  for_each_run<true>(pass, rows.view<T>(distribution), rows.classes,
                     [&](int tile, const Run<T, true>& run) {
                       const TileRecord record = survey_tile(survey, run, slope);
                       if (lane_id() == 0) records[tile] = record;
                     });
}

// A cluster for each row.
template <class T>
__global__ void __launch_bounds__(kMostFilterThreads, 1)
    filter_long_row(const __grid_constant__ SearchLayout memory, const KeptRows out,
                    const Ranking ranking, const __grid_constant__ FilteredRows rows) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  // The survey read the last rows last, so those are still in the cache.
  const int64_t distribution = rows.distributions - 1 - cluster_id();
  const Settings settings(rows, distribution);
  TileRecord* records = out.masses.records.of(distribution);
  Block block;
  LongRow<T> row(rows.view<T>(distribution), rows.classes, survey_for<Real>(settings, rows.classes),
                 records, memory);
  release_next_launch();
  await_earlier_launch();
  Cutoff<Real> cutoff;
  if (settings.greedy() || has_filters(settings, rows.classes)) {
    const uint64_t ordered_top = row.ordered_top(block);
    if (settings.fault<Scale>(ordered_top) == Fault::kNone) {
      if (settings.has_top_k(rows.classes) && settings.top_k <= ranking.count)
        row.top_k_floor =
            row.logits[ranking.classes.load(distribution * ranking.count + settings.top_k - 1)];
      const KeptSet<Real> kept = find_kept_set(block, row, settings, Scale::value(ordered_top));
      weigh_kept_set(row, kept, settings, Scale::value(ordered_top), records);
      cutoff = kept.cutoff;
    }
  }
  if (row.group().block() > 0) return;
  const RowSummary summary = sum_records<Scale>(block, settings, records, rows.classes);
  if (threadIdx.x > 0) return;
  *out.cutoffs.values.of(distribution) = cutoff.template as<double>();
  *out.summaries.of(distribution) = summary;
}

}  // namespace

TileSurvey survey_tiles(const Context& context, const FilterPlan& plan, const FilteredRows& rows,
                        PerRow<TileRecord> records, const WordsToMake& words) {
  dispatch_logits(rows, [&](auto element) {
    launch(context, write_survey<decltype(element)>, plan.survey.grid, plan.survey, records, rows,
           words);
  });
  return {records};
}

KeptRows find_kept_sets(const Context& context, const FilterPlan& plan, const FilteredRows& rows,
                        const TileSurvey& survey, Cutoffs cutoffs, PerRow<RowSummary> summaries,
                        const Ranking& ranking) {
  const KeptRows kept{cutoffs, {survey.records}, summaries};
  if (plan.survey.grid) {
    dispatch_logits(rows, [&](auto element) {
      launch(context, filter_long_row<decltype(element)>, plan.search, plan.memory, kept, ranking,
             rows);
    });
  } else {
    filter_short_rows(context, plan, rows, kept);
  }
  return kept;
}

KeptRows filter_rows(const Context& context, const FilterPlan& plan, const FilteredRows& rows,
                     const Workspace& workspace) {
  const KeptLayout layout(rows.classes);
  require_room(workspace, layout);
  const TileSurvey survey = survey_tiles(context, plan, rows, {workspace, layout.records});
  return find_kept_sets(context, plan, rows, survey, {{workspace, layout.cutoff}},
                        {workspace, layout.summary});
}

}  // namespace jaxfix::cuda
