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

inline Signature division_signature(Name name, Division division) {
  using D = DType;
  const DTypes reals = {D::kF32, D::kS32, D::kF16, D::kBF16, D::kF64, D::kS8,
                        D::kS16, D::kS64, D::kU8,  D::kU16,  D::kU32, D::kU64};
  Signature signature{name, {{"x", reals}, like("x", "y")}, {}};
  if (wants_quotient(division)) signature.results.push_back(like("x", "quotient"));
  if (wants_remainder(division)) signature.results.push_back(like("x", "remainder"));
  return signature;
}

template <Division kDivision>
RemainderCall read_division(const Arguments& arguments) {
  return {kDivision,
          arguments.dtype("x"),
          arguments.rows().count(),
          arguments.operand("x"),
          arguments.operand("y"),
          arguments.result("quotient"),
          arguments.result("remainder")};
}

JAXFIX_DECLARE_OP(remainder, RemainderCall);
JAXFIX_TARGET(division_signature("remainder", Division::kRemainder),
              read_division<Division::kRemainder>, remainder);
JAXFIX_TARGET(division_signature("fmod", Division::kFmod), read_division<Division::kFmod>,
              remainder);
JAXFIX_TARGET(division_signature("floor_divide", Division::kFloorDivide),
              read_division<Division::kFloorDivide>, remainder);
JAXFIX_TARGET(division_signature("trunc_divide", Division::kTruncDivide),
              read_division<Division::kTruncDivide>, remainder);
JAXFIX_TARGET(division_signature("divmod", Division::kDivmod), read_division<Division::kDivmod>,
              remainder);

}  // namespace jaxfix
