#include "core/ops/remainder.h"

#include "bindings/target.h"

namespace jaxfix {
namespace {

// A result that `division` does not have is ignored.
void divide(const Context& context, Division division, AnyInput x, AnyInput y, AnyOutput quotient,
            AnyOutput remainder) {
  const Shape shape = batch_shape(*quotient);
  const RemainderCall call{division,
                           common_dtype(x, y, *quotient, *remainder),
                           row_count(shape),
                           read_operand(shape, x),
                           read_operand(shape, y),
                           wants_quotient(division) ? read_result(shape, quotient) : nullptr,
                           wants_remainder(division) ? read_result(shape, remainder) : nullptr};
  if (call.count > 0) backend::remainder(context, call);
}

template <Division kDivision>
void one_result(const Context& context, AnyInput x, AnyInput y, AnyOutput out) {
  divide(context, kDivision, x, y, out, out);
}

void divmod(const Context& context, AnyInput x, AnyInput y, AnyOutput quotient,
            AnyOutput remainder) {
  divide(context, Division::kDivmod, x, y, quotient, remainder);
}

const Target<one_result<Division::kRemainder>> kRemainder("jaxfix_remainder");
const Target<one_result<Division::kFmod>> kFmod("jaxfix_fmod");
const Target<one_result<Division::kFloorDivide>> kFloorDivide("jaxfix_floor_divide");
const Target<one_result<Division::kTruncDivide>> kTruncDivide("jaxfix_trunc_divide");
const Target<divmod> kDivmod("jaxfix_divmod");

}  // namespace
}  // namespace jaxfix
