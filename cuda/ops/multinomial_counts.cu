#include "core/ops/multinomial_counts.h"
#include "cuda/counts/stages.h"
#include "cuda/platform/workspace.cuh"

namespace jaxfix::cuda {

void multinomial_counts(const Context& context, const CountsCall& call) {
  const CountsPlan plan = plan_counts(call, context.device);
  require_room(call.workspace, plan.tiers);
  const int highest = plan.tiers.count - 1;
  for (int i = 0; i < highest; ++i) sum_trees(context, plan.passes[i], call);
  for (int i = highest; i >= 0; --i) split_trees(context, plan.passes[i], call);
}

}  // namespace jaxfix::cuda
