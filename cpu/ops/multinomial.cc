#include "core/ops/multinomial.h"

#include "cpu/draw/stages.h"

namespace jaxfix::cpu {

void multinomial(const Context& context, const SampleCall& call) {
  draw_with_replacement(context, plan_draw(context, call), call);
}

}  // namespace jaxfix::cpu
