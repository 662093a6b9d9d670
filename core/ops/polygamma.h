#pragma once

#include "core/base/dtypes.h"
#include "core/base/op.h"
#include "core/base/row_map.h"

namespace jaxfix {

struct UnaryCall {
  DType dtype;
  int64_t count;
  const void* x;
  void* out;
};

struct PolygammaCall {
  DType dtype;
  int64_t count;
  Operand order;  // int32
  Operand x;
  void* out;
};

JAXFIX_DECLARE_OP(digamma, UnaryCall);
JAXFIX_DECLARE_OP(trigamma, UnaryCall);
JAXFIX_DECLARE_OP(polygamma, PolygammaCall);

}  // namespace jaxfix
