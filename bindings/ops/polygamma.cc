#include "core/ops/polygamma.h"

#include "bindings/target.h"

namespace jaxfix {
namespace {

template <void (*kFunction)(const Context&, const UnaryCall&)>
void unary(const Context& context, AnyInput x, AnyOutput out) {
  const Shape shape = batch_shape(x);
  const UnaryCall call{common_dtype(x, *out), row_count(shape), read_operand(shape, x).data,
                       read_result(shape, out)};
  if (call.count > 0) kFunction(context, call);
}

void polygamma(const Context& context, Input<ffi::S32> order, AnyInput x, AnyOutput out) {
  const Shape shape = batch_shape(*out);
  const PolygammaCall call{common_dtype(x, *out), row_count(shape), read_operand(shape, order),
                           read_operand(shape, x), read_result(shape, out)};
  if (call.count > 0) backend::polygamma(context, call);
}

const Target<unary<backend::digamma>> kDigamma("jaxfix_digamma");
const Target<unary<backend::trigamma>> kTrigamma("jaxfix_trigamma");
const Target<polygamma> kPolygamma("jaxfix_polygamma");

}  // namespace
}  // namespace jaxfix
