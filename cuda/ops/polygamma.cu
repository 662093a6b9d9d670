#include "core/ops/polygamma.h"
#include "cuda/elementwise/stages.h"

namespace jaxfix::cuda {
namespace {

void evaluate(const Context& context, SpecialFunction function, const UnaryCall& call) {
  const SpecialPlan plan = plan_special(call, context.device);
  switch (plan.route.route) {
    case SpecialRoute::kElements:
      return evaluate_elements(context, plan.evaluate, plan.arithmetic.route, function, call);
    case SpecialRoute::kPacks:
      return evaluate_packs(context, plan.evaluate, plan.arithmetic.route, function, call);
    case SpecialRoute::kTable:
      return read_table(context, plan.evaluate,
                        fill_table(context, plan.fill_table, function, call.dtype), call);
  }
}

}  // namespace

void digamma(const Context& context, const UnaryCall& call) {
  evaluate(context, SpecialFunction::kDigamma, call);
}

void trigamma(const Context& context, const UnaryCall& call) {
  evaluate(context, SpecialFunction::kTrigamma, call);
}

void polygamma(const Context& context, const PolygammaCall& call) {
  const OrdersPlan plan = plan_orders(call, context.device);
  if (plan.route.route == OrdersRoute::kOneOrder)
    return evaluate_one_order(context, plan.evaluate, call);
  evaluate_orders(context, plan.evaluate, call);
}

}  // namespace jaxfix::cuda
