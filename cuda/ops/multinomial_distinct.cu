#include "core/ops/multinomial_distinct.h"
#include "cuda/distinct/stages.h"
#include "cuda/platform/workspace.cuh"

namespace jaxfix::cuda {

void multinomial_distinct(const Context& context, const RaceCall& call) {
  const DistinctPlan plan = plan_distinct(call, context.device);
  const RaceJob job(call);
  require_room(call.workspace, job.layout);
  switch (plan.route.route) {
    case DistinctRoute::kAllPairs:
      return race_all_pairs(context, plan.race, call);
    case DistinctRoute::kBlock:
      return race_in_block(context, plan.race, job);
    case DistinctRoute::kGrid:
      const ForecastRows forecast = forecast_places(context, plan.forecast, job);
      const CandidateRows candidates = list_candidates(context, plan.listing, forecast);
      const LeafRows leaves = partition_candidates(context, plan.levels, candidates);
      return order_leaves(context, plan.leaves, leaves);
  }
}

}  // namespace jaxfix::cuda
