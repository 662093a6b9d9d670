#pragma once

#include "cuda/filter/plan.h"
#include "cuda/gumbel/plan.h"

namespace jaxfix::cuda {

enum class GumbelRoute {
  kSharedLaunch,  // After the survey, one kernel filters a row and draws from what it keeps.
  kStages,        // A launch for each stage, for any shape.
};

struct GumbelPlan {
  Option<GumbelRoute> route;
  FilterPlan filter;
  Grid draw;
};

inline GumbelPlan plan_gumbel(const SampleCall& call, const Device& device) {
  using R = GumbelRoute;
  const bool can_share = call.filters != 0 && call.sharers == 1 && call.classes > kShortRow;
  const auto route = choose<R>(device.overrides,
                               {{R::kSharedLaunch, "gumbel.shared_launch", can_share, kUsualRoute},
                                {R::kStages, "gumbel.stages", true, kUsualRoute}});
  return {route, plan_filter(call, device),
          route.route == R::kStages ? plan_gumbel_max(call, device) : Grid{}};
}

}  // namespace jaxfix::cuda
