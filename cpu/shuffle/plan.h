// How a call makes permutations or their prefixes.
#pragma once

#include "core/ops/randperm.h"
#include "cpu/platform/plan.h"
#include "cpu/shuffle/tuning.h"

namespace jaxfix::cpu {

enum class ShuffleRoute {
  kWhole,   // Levels of partitioning, if the row is long, and then each leaf.
  kPrefix,  // Fewer draws than elements.
};

struct ShufflePlan {
  Option<ShuffleRoute> route;
  ThreadPlan threads;
};

inline ShufflePlan plan_shuffle(const Context& context, const UniformCall& call) {
  using R = ShuffleRoute;
  const bool whole = call.draws == call.n;
  return {choose<R>(context.overrides, {{R::kWhole, "cpu.shuffle.whole", whole, kUsualRoute},
                                        {R::kPrefix, "cpu.shuffle.prefix", !whole, kUsualRoute}}),
          plan_threads(context, call.rows, call.draws + kShuffledRowWork)};
}

}  // namespace jaxfix::cpu
