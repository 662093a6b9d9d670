#include "core/ops/randperm.h"
#include "cuda/shuffle/stages.h"

namespace jaxfix::cuda {

void randperm(const Context& context, const UniformCall& call) {
  const ShufflePlan plan = plan_shuffle(call, context.device);
  switch (plan.route.route) {
    case ShuffleRoute::kBlock:
      return shuffle_in_block(context, plan, call);
    case ShuffleRoute::kPartitioned:
      return shuffle_leaves(context, plan, call, partition_by_digits(context, plan.levels, call));
    case ShuffleRoute::kPrefixBlock:
      return draw_prefix_in_block(context, plan, call);
    case ShuffleRoute::kPrefixGrid:
      return follow_swaps(context, plan, call, link_swaps(context, plan, call));
  }
}

void randint(const Context& context, const UniformCall& call) {
  draw_bounded(context, plan_bounded(call), call);
}

}  // namespace jaxfix::cuda
