#include "cuda/gumbel/stages.h"
#include "cuda/ops/sample_gumbel_kernels.cuh"
#include "cuda/ops/sample_gumbel_plan.h"
#include "cuda/platform/workspace.cuh"

namespace jaxfix::cuda {

void sample_gumbel(const Context& context, const SampleCall& call) {
  const GumbelPlan plan = plan_gumbel(call, context.device);
  if (plan.route.route == GumbelRoute::kStages) {
    const KeptRows kept = filter_rows(context, plan.filter, call, call.workspace);
    return draw_gumbel_max(context, plan.draw, call, kept);
  }
  const KeptLayout layout(call.classes);
  require_room(call.workspace, layout);
  const TileSurvey survey =
      survey_tiles(context, plan.filter, call, {call.workspace, layout.records});
  dispatch_logits(call, [&](auto element) {
    launch(context, filter_and_gumbel_max<decltype(element)>, plan.filter.search,
           plan.filter.memory, survey, call);
  });
}

}  // namespace jaxfix::cuda
