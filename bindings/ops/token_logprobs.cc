#include "core/ops/token_logprobs.h"

#include "bindings/decoding.h"
#include "bindings/target.h"

namespace jaxfix {
namespace {

void token_logprobs(const Context& context, AnyInput logits, Input<ffi::F32> temperature,
                    AnyInput levels, Input<ffi::U32> words, Input<ffi::S32> tokens,
                    Output<ffi::F32> logprobs) {
  const Shape rows = batch_shape(*logprobs);
  const WeightRows read = read_weights(rows, logits, true);
  const int64_t count = core_size(tokens);
  require_wide_type(levels, read.dtype);
  const TokenLogprobsCall call{read.dtype,
                               read.distributions,
                               read.classes,
                               count,
                               read.weights,
                               read_operand(rows, temperature),
                               read_operand(rows, levels, KeptSetCall::kLevels),
                               read_operand(rows, words, KeptSetCall::kWords),
                               read_operand(rows, tokens, count),
                               static_cast<float*>(read_result(rows, logprobs, count))};
  if (call.rows > 0 && count > 0) backend::token_logprobs(context, call);
}

const Target<token_logprobs> kTokenLogprobs("jaxfix_token_logprobs");

}  // namespace
}  // namespace jaxfix
