#include "core/ops/remainder.h"
#include "cuda/elementwise/stages.h"

namespace jaxfix::cuda {

void remainder(const Context& context, const RemainderCall& call) {
  const DivisionPlan plan = plan_division(call, context.device);
  switch (plan.route.route) {
    case DivisionRoute::kByScalar:
      return divide_by_scalar(context, plan.divide, plan.arithmetic.route, call);
    case DivisionRoute::kByArray:
      return divide_by_array(context, plan.divide, plan.arithmetic.route, call);
  }
}

}  // namespace jaxfix::cuda
