#pragma once

#include "core/base/op.h"
#include "core/base/row_map.h"
#include "core/remainder/remainder.h"

namespace jaxfix {

struct RemainderCall {
  Division division;
  DType dtype;
  int64_t count;
  Operand dividend;
  Operand divisor;
  void* quotient;
  void* remainder;
};

// Calls `visit` with an element and the division as a compile-time constant.
template <class Visit>
void dispatch_division(const RemainderCall& call, Visit&& visit) {
  dispatch_real(call.dtype, [&](auto element) {
    using D = Division;
    switch (call.division) {
      case D::kRemainder:
        return visit(element, std::integral_constant<D, D::kRemainder>{});
      case D::kFmod:
        return visit(element, std::integral_constant<D, D::kFmod>{});
      case D::kFloorDivide:
        return visit(element, std::integral_constant<D, D::kFloorDivide>{});
      case D::kDivmod:
        return visit(element, std::integral_constant<D, D::kDivmod>{});
      case D::kTruncDivide:
        if constexpr (kIsFloat<decltype(element)>) {
          return visit(element, std::integral_constant<D, D::kTruncDivide>{});
        }
    }
    throw std::invalid_argument("trunc_divide takes floats");
  });
}

JAXFIX_DECLARE_OP(remainder, RemainderCall);

}  // namespace jaxfix
