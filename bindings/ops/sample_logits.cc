#include "core/ops/sample_logits.h"

#include "bindings/decoding.h"
#include "bindings/target.h"
#include "core/ops/sample_gumbel.h"

namespace jaxfix {
namespace {

// Without `logprob`, that result is left unwritten.
template <void (*kDraw)(const Context&, const SampleCall&)>
void sample(const Context& context, Input<ffi::U32> keys, Input<ffi::U32> positions,
            AnyInput logits, Input<ffi::F32> temperature, Input<ffi::S32> top_k,
            Input<ffi::F32> top_p, Input<ffi::F32> min_p, AnyOutput out, Output<ffi::U8> faults,
            Output<ffi::F32> logprobs, Output<ffi::U8> workspace, Output<ffi::U8> row_workspace,
            int64_t filters, bool logprob) {
  SampleCall call = read_sample(keys, positions, logits, out, faults, workspace, true);
  require(call.draws == 1, "one draw");
  const Shape rows = batch_shape(*out);
  SettingBuffers{temperature, top_k, top_p, min_p, filters}.read_into(call,
                                                                      batch_shape(*workspace));
  call.row_workspace = read_workspace(rows, row_workspace);
  if (logprob) call.logprobs = static_cast<float*>(read_result(rows, logprobs));
  if (has_rows(call)) kDraw(context, call);
}

const Target<sample<backend::sample_logits>> kSampleLogits("jaxfix_sample_logits", "filters",
                                                           "logprob");
// A name of its own, so that a version which would ignore kFirstTies refuses the program.
const Target<sample<backend::sample_logits>> kSampleFirstTies("jaxfix_sample_first_ties", "filters",
                                                              "logprob");
const Target<sample<backend::sample_gumbel>> kSampleGumbel("jaxfix_sample_gumbel", "filters",
                                                           "logprob");

}  // namespace
}  // namespace jaxfix
