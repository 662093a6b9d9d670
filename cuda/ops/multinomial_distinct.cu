#include "core/ops/multinomial_distinct.h"
#include "cuda/distinct/stages.h"
#include "cuda/platform/workspace.cuh"

namespace jaxfix::cuda {

void multinomial_distinct(const Context& context, const DistinctCall& call) {
  const DistinctPlan plan = plan_distinct(call, context.device);
  const DistinctJob job(call);
  require_room(call.workspace, job.layout);
  switch (plan.route.route) {
    case DistinctRoute::kAllPairs:
      return draw_distinct_by_all_pairs(context, plan.single_launch, call);
    case DistinctRoute::kBlock:
      return draw_distinct_in_block(context, plan.single_launch, job);
    case DistinctRoute::kGrid:
      const ForecastRows forecast = forecast_ranks(context, plan.forecast, job);
      const CandidateRows candidates = list_candidates(context, plan.listing, forecast);
      const LeafRows leaves = partition_candidates(context, plan.levels, candidates);
      return order_leaves(context, plan.leaves, leaves);
  }
}

}  // namespace jaxfix::cuda
