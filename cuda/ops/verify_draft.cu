#include "cuda/filter/stages.h"
#include "cuda/platform/workspace.cuh"
#include "cuda/speculation/stages.h"

namespace jaxfix::cuda {

void verify_draft(const Context& context, const VerifyDraftCall& call) {
  const SpeculationPlan plan = plan_speculation(call, context.device);
  const RequestLayout layout(call.target.classes);
  require_room(call.workspace, layout);
  const auto filter = [&](const ModelRows& model) {
    if (model.positions == 0) return KeptRows{};
    FilterPlan search = plan_filter(model, context.device);
    // It overlaps the end of the target's, which is known to be the launch ahead.
    if (&model == &call.draft)
      search.survey.grid = started_early(search.survey.grid, context.device);
    return filter_rows(context, search, model, model.workspace);
  };
  const Speculation job{filter(call.target), filter(call.draft), call};
  const ResidualSums sums = sum_residuals(context, plan.sum_residuals, job,
                                          {{call.workspace, layout.judgement},
                                           {call.workspace, layout.chunk_sums},
                                           static_cast<int>(layout.chunks)});
  draw_last_tokens(context, plan.draw, job, sums);
}

}  // namespace jaxfix::cuda
