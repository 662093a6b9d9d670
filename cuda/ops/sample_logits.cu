#include "cuda/draw/stages.h"
#include "cuda/ops/sample_logits_kernels.cuh"
#include "cuda/ops/sample_logits_plan.h"
#include "cuda/platform/workspace.cuh"

namespace jaxfix::cuda {

void sample_logits(const Context& context, const SampleCall& call) {
  const DecodingPlan plan = plan_decoding(call, context.device);
  if (plan.route.route == DecodingRoute::kUnfiltered) {
    return draw_with_replacement(context, plan.draw, {{}, Purpose::kDraw, call});
  }
  const SampleLayout layout = layout_of(call);
  require_room(call.workspace, layout);
  require_room(call.row_workspace, TrialLayout(call.classes, call.filters));
  const PerRow<TileRecord> records(call.workspace, layout.records);
  const auto summaries =
      layout.short_row ? PerRow<RowSummary>() : PerRow<RowSummary>(call.workspace, layout.summary);

  if (plan.route.route == DecodingRoute::kSharedLaunch) {
    const SingleDrawWords words = single_draw_words_of(call);
    const TileSurvey survey = survey_tiles(context, plan.filter, call, records, {call.keys, words});
    return dispatch_logits(call, [&](auto element) {
      launch(context, filter_and_draw<decltype(element)>, plan.filter.search, plan.filter.memory,
             survey, words, call);
    });
  }
  TileSurvey survey = survey_tiles(context, plan.filter, call, records);
  if (plan.trials.draw) {  // A row with trials has no top-k, so its survey has its masses.
    const TileEnds tiles = scan_tiles(context, plan.trials.scan, call, {survey.records}, summaries);
    draw_from_tiles(context, plan.trials, {{}, Purpose::kTrial, trials_of(call)}, tiles);
    if (tiles.scanned) survey = survey_tiles(context, plan.filter, call, records);
  }
  const KeptRows kept = find_kept_sets(context, plan.filter, call, survey,
                                       {{call.workspace, layout.cutoff}}, summaries);
  draw_with_replacement(context, plan.draw, {kept.cutoffs, Purpose::kDraw, call});
  dispatch_float(call.dtype, [&](auto element) {
    launch(context, prefer_kept_trials<decltype(element)>, plan.prefer_trials, kept, call);
  });
}

}  // namespace jaxfix::cuda
