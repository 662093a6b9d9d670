// How a call divides. Both routes give the same values. The special functions have no choice to
// make.
#pragma once

#include "core/ops/remainder.h"
#include "cpu/platform/context.h"

namespace jaxfix::cpu {

enum class DivisionRoute {
  kByScalar,  // The divisor is inverted once for a block.
  kByArray,
};

inline Option<DivisionRoute> plan_division(const Context& context, const RemainderCall& call) {
  using R = DivisionRoute;
  return choose<R>(context.overrides, {{R::kByScalar, "cpu.remainder.by_scalar",
                                        call.divisor.rows.is_constant(), cost_if(true)},
                                       {R::kByArray, "cpu.remainder.by_array", true, kUsualRoute}});
}

}  // namespace jaxfix::cpu
