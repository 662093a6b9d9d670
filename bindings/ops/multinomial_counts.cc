#include "core/ops/multinomial_counts.h"

#include "bindings/sampling.h"
#include "bindings/target.h"

namespace jaxfix {
namespace {

void multinomial_counts(const Context& context, Input<ffi::U32> keys, Input<ffi::U32> positions,
                        AnyInput weights, AnyInput totals, AnyOutput out, Output<ffi::U8> faults,
                        Output<ffi::U8> workspace, int64_t most_total) {
  const Shape rows = batch_shape(*out);
  const CountsCall call{read_weights(rows, weights, false),
                        dtype_of(totals),
                        read_operand(rows, totals),
                        most_total,
                        read_keys(rows, keys, positions),
                        read_indices(out),
                        static_cast<Fault*>(read_result(rows, faults)),
                        read_workspace(rows, workspace)};
  dispatch_float(call.dtype, [](auto) {});
  const DType n = call.total_dtype;
  require(n == DType::kS32 || n == DType::kS64 || n == DType::kF32 || n == DType::kF64,
          "int32, int64, float32 or float64 for n");
  require(core_size(*out) == call.classes, "a count for each class");
  require(most_total <= (call.out.wide ? int64_t{1} << 53 : INT32_MAX), "an n that counts hold");
  if (call.distributions > 0) backend::multinomial_counts(context, call);
}

const Target<multinomial_counts> kCounts("jaxfix_multinomial_counts", "most_total");

}  // namespace
}  // namespace jaxfix
