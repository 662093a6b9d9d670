#include "core/ops/filter_logits.h"

#include "bindings/decoding.h"
#include "bindings/target.h"

namespace jaxfix {
namespace {

void filter_logits(const Context& context, AnyInput logits, Input<ffi::F32> temperature,
                   Input<ffi::S32> top_k, Input<ffi::F32> top_p, Input<ffi::F32> min_p,
                   AnyOutput out, Output<ffi::U8> faults, Output<ffi::U8> workspace,
                   int64_t filters) {
  const Shape rows = batch_shape(*faults);
  auto call = read_logit_rows<FilterLogitsCall>(logits, faults, workspace);
  SettingBuffers{temperature, top_k, top_p, min_p, filters}.read_into(call, rows);
  common_dtype(logits, *out);
  call.out = read_result(rows, out, call.classes);
  if (call.distributions > 0) backend::filter_logits(context, call);
}

const Target<filter_logits> kFilterLogits("jaxfix_filter_logits", "filters");

}  // namespace
}  // namespace jaxfix
