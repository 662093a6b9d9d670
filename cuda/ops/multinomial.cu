#include "core/ops/multinomial.h"
#include "cuda/draw/stages.h"

namespace jaxfix::cuda {

void multinomial(const Context& context, const SampleCall& call) {
  draw_with_replacement(context, plan_draw(call, context.device), {{}, Purpose::kDraw, call});
}

}  // namespace jaxfix::cuda
