#include "core/ops/remainder.h"
#include "cuda/elementwise/stages.h"

namespace jaxfix::cuda {

void remainder(const Context& context, const RemainderCall& call) {
  divide_all(context, plan_division(call, context.device), call);
}

}  // namespace jaxfix::cuda
