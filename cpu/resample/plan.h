// How a call resamples.
#pragma once

#include "core/sampling/draws.h"
#include "cpu/platform/plan.h"
#include "cpu/resample/tuning.h"

namespace jaxfix::cpu {

enum class ResampleRoute {
  kLookup,  // Each point finds its class, as an independent draw does.
  kCount,   // Each class counts the evenly spaced points before it.
  kMerge,   // Points from running sums are merged with the classes' ends.
};

// Counting beats lookups that need a table, unless many rows would share that table.
inline Option<ResampleRoute> plan_resample(const Context& context, const SampleCall& call,
                                           bool needs_table) {
  using R = ResampleRoute;
  const bool spaced = uses_spacings(call.method);
  const double counted = double(call.sharers) * call.classes,
               looked_up = call.classes + call.lookups();
  return choose<R>(context.overrides,
                   {{R::kCount, "cpu.resample.count", call.method == Method::kSystematic,
                     cost_if(needs_table && counted <= kCountedClassesPerLookup * looked_up)},
                    {R::kLookup, "cpu.resample.lookup", !spaced, kUsualRoute},
                    {R::kMerge, "cpu.resample.merge", spaced, kUsualRoute}});
}

// For the result rows that share one distribution.
inline ThreadPlan plan_sharer_threads(const Context& context, const SampleCall& call) {
  return plan_threads(context, call.sharers, call.classes + call.draws);
}

}  // namespace jaxfix::cpu
