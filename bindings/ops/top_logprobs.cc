#include "core/ops/top_logprobs.h"

#include "bindings/decoding.h"
#include "bindings/target.h"

namespace jaxfix {
namespace {

void top_logprobs(const Context& context, AnyInput logits, Input<ffi::F32> temperature,
                  Output<ffi::F32> logprobs, AnyOutput tokens, Output<ffi::U8> faults,
                  Output<ffi::U8> workspace) {
  const Shape rows = batch_shape(*faults);
  auto call = read_logit_rows<TopLogprobsCall>(logits, faults, workspace);
  call.temperature = read_operand(rows, temperature);
  call.count = core_size(*logprobs);
  require(call.count <= call.classes, "no more tokens than classes");
  call.logprobs = static_cast<float*>(read_result(rows, logprobs, call.count));
  call.tokens = read_indices(rows, tokens, call.count);
  if (call.distributions > 0) backend::top_logprobs(context, call);
}

const Target<top_logprobs> kTopLogprobs("jaxfix_top_logprobs");

}  // namespace
}  // namespace jaxfix
