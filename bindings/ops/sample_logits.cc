#include "core/ops/sample_logits.h"

#include "bindings/sampling.h"
#include "bindings/target.h"

namespace jaxfix {
namespace {

// Without `logprob`, that result is left unwritten.
void sample_logits(const Context& context, Input<ffi::U32> keys, Input<ffi::U32> positions,
                   AnyInput logits, Input<ffi::F32> temperature, Input<ffi::S32> top_k,
                   Input<ffi::F32> top_p, Input<ffi::F32> min_p, AnyOutput out,
                   Output<ffi::U8> faults, Output<ffi::F32> logprobs, Output<ffi::U8> workspace,
                   Output<ffi::U8> trials, int64_t filters, bool logprob) {
  SampleCall call = read_sample(keys, positions, logits, out, faults, workspace, true);
  require(call.draws == 1, "one draw");
  const Shape rows = batch_shape(*out), distributions = batch_shape(*workspace);
  call.temperature = read_operand(distributions, temperature);
  call.top_k = read_operand(distributions, top_k);
  call.top_p = read_operand(distributions, top_p);
  call.min_p = read_operand(distributions, min_p);
  call.filters = static_cast<int>(filters);
  call.row_workspace = read_workspace(rows, trials);
  if (logprob) call.logprobs = static_cast<float*>(read_result(rows, logprobs));
  if (has_rows(call)) backend::sample_logits(context, call);
}

const Target<sample_logits> kSampleLogits("jaxfix_sample_logits", "filters", "logprob");

}  // namespace
}  // namespace jaxfix
