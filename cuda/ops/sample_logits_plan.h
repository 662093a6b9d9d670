#pragma once

#include "core/ops/sample_logits.h"
#include "cuda/draw/plan.h"
#include "cuda/filter/plan.h"

namespace jaxfix::cuda {

enum class DecodingRoute {
  kUnfiltered,
  kSharedLaunch,  // After the survey, one kernel filters a row and makes its one draw.
  kStages,        // A launch for each stage, for any shape.
};

struct DecodingPlan {
  Option<DecodingRoute> route;
  FilterPlan filter = {};
  DrawPlan trials = {};
  DrawPlan draw = {};
  Grid prefer_trials = {};
};

// The same call, drawing each result row's trials into its workspace.
inline SampleCall trials_of(SampleCall call) {
  call.draws = kTrials;
  call.out = {call.row_workspace.data, false};
  call.logprobs = nullptr;
  return call;
}

inline DecodingPlan plan_decoding(const SampleCall& call, const Device& device) {
  using R = DecodingRoute;
  const bool filtered = call.filters != 0;
  DecodingPlan plan{choose<R>(
      device.overrides,
      {{R::kUnfiltered, "decode.unfiltered", !filtered, kUsualRoute},
       {R::kSharedLaunch, "decode.shared_launch", filtered && can_draw_single(call), kUsualRoute},
       {R::kStages, "decode.stages", filtered, kUsualRoute}})};
  if (plan.route.route == R::kSharedLaunch) {
    plan.filter = plan_long_rows(call, device, true);
    plan.filter.survey = with_single_draw_words(plan.filter.survey, call);
  }
  if (plan.route.route == R::kStages) plan.filter = plan_filter(call, device);
  if (plan.route.route != R::kSharedLaunch) plan.draw = plan_draw(call, device);
  if (plan.route.route != R::kStages) return plan;
  plan.draw.summarize = {};  // The filters leave those records.
  if (TrialLayout(call.classes, call.filters).bytes > 0) {
    plan.trials = plan_draw_from_tiles(trials_of(call), device);
    plan.prefer_trials = item_grid(call.distributions, call.sharers);
  }
  return plan;
}

}  // namespace jaxfix::cuda
