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

inline Signature unary_signature(Name name) {
  return {name, {{"x", floats()}}, {like("x", "out")}};
}

inline UnaryCall read_unary(const Arguments& arguments) {
  require(arguments.rows_of("x").count() == arguments.rows().count(), "a result for each x");
  return {arguments.dtype("x"), arguments.rows().count(), arguments.array("x").data,
          arguments.result("out")};
}

inline Signature polygamma_signature() {
  return {"polygamma", {{"n", {DType::kS32}}, {"x", floats()}}, {like("x", "out")}};
}

inline PolygammaCall read_polygamma(const Arguments& arguments) {
  return {arguments.dtype("x"), arguments.rows().count(), arguments.operand("n"),
          arguments.operand("x"), arguments.result("out")};
}

JAXFIX_DECLARE_OP(digamma, UnaryCall);
JAXFIX_DECLARE_OP(trigamma, UnaryCall);
JAXFIX_DECLARE_OP(polygamma, PolygammaCall);
JAXFIX_TARGET(unary_signature("digamma"), read_unary, digamma);
JAXFIX_TARGET(unary_signature("trigamma"), read_unary, trigamma);
JAXFIX_TARGET(polygamma_signature(), read_polygamma, polygamma);

}  // namespace jaxfix
