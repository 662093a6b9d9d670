#include "cuda/filter/stages.h"
#include "cuda/platform/workspace.cuh"

namespace jaxfix::cuda {

void top_logprobs(const Context& context, const TopLogprobsCall& call) {
  const FilterPlan plan = plan_ranking(call, context.device);
  const KeptLayout layout(call.classes);
  require_room(call.workspace, layout);
  const TileMasses masses =
      summarize_tiles(context, plan.survey, call, {call.workspace, layout.records});
  rank_top_classes(context, plan, call, masses);
}

}  // namespace jaxfix::cuda
