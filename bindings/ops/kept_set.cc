#include "core/ops/kept_set.h"

#include "bindings/decoding.h"
#include "bindings/target.h"

namespace jaxfix {
namespace {

void kept_set(const Context& context, AnyInput logits, Input<ffi::F32> temperature,
              Input<ffi::S32> top_k, Input<ffi::F32> top_p, Input<ffi::F32> min_p, AnyOutput levels,
              Output<ffi::U32> words, Output<ffi::U8> faults, Output<ffi::U8> workspace,
              int64_t filters) {
  const Shape rows = batch_shape(*faults);
  auto call = read_logit_rows<KeptSetCall>(logits, faults, workspace);
  SettingBuffers{temperature, top_k, top_p, min_p, filters}.read_into(call, rows);
  require_wide_type(*levels, call.dtype);
  call.levels = read_result(rows, levels, KeptSetCall::kLevels);
  call.words = static_cast<uint32_t*>(read_result(rows, words, KeptSetCall::kWords));
  if (call.distributions > 0) backend::kept_set(context, call);
}

const Target<kept_set> kKeptSet("jaxfix_kept_set", "filters");

}  // namespace
}  // namespace jaxfix
