// How a call draws without replacement. Every route gives the same draws.
#pragma once

#include "core/ops/multinomial_distinct.h"
#include "cpu/distinct/tuning.h"
#include "cpu/platform/plan.h"

namespace jaxfix::cpu {

struct DistinctPlan {
  int64_t side_by_side_rows;  // From the first. The others are taken one by one.
  int64_t side_by_side_grain;
  ThreadPlan threads = {};
};

inline int64_t side_by_side_rows(const Context& context, const DistinctCall& call) {
  // A last register that would be less than half full costs more than its rows do one by one.
  const int64_t last = call.distributions % kWordLanes;
  const int64_t rows = 2 * last < kWordLanes ? call.distributions - last : call.distributions;
  const bool fits = call.classes <= kShortDistinctClasses && call.draws <= kShortDistinctDraws;
  return choose<int64_t>(context.overrides, {{rows > 0 ? rows : last, "cpu.distinct.side_by_side",
                                              fits, cost_if(rows > 0)},
                                             {0, "cpu.distinct.one_by_one", true, kUsualRoute}})
      .route;
}

inline DistinctPlan plan_distinct(const Context& context, const DistinctCall& call) {
  const int64_t row_work = call.classes + kDistinctDrawWork * call.draws;
  DistinctPlan plan{side_by_side_rows(context, call),
                    round_up(ceil_div(kGrain, row_work), kWordLanes)};
  const int64_t others = call.distributions - plan.side_by_side_rows;
  if (others == 0) return plan;
  plan.threads = plan_threads(context, others, row_work);
  return plan;
}

}  // namespace jaxfix::cpu
