#include "cuda/filter/stages.h"
#include "cuda/platform/workspace.cuh"
#include "cuda/scores/stages.h"

namespace jaxfix::cuda {

void top_logprobs(const Context& context, const TopLogprobsCall& call) {
  const FilterPlan plan = plan_ranking(call, context.device);
  const KeptLayout layout(call.classes);
  const Workspace& space = call.workspace;
  require_room(space, layout);
  const TileSurvey survey = survey_tiles(context, plan, call, {space, layout.records});
  const Ranking ranking = rank_top_classes(context, plan, call, survey);
  if (call.filters == 0) return;
  const KeptRows kept = find_kept_sets(context, plan_filter(call, context.device), call, survey,
                                       {{space, layout.cutoff}}, {space, layout.summary}, ranking);
  score_ranked_classes(context, item_grid(call.distributions, call.count), call, kept);
}

}  // namespace jaxfix::cuda
