#include "cuda/filter/stages.h"
#include "cuda/scores/stages.h"

namespace jaxfix::cuda {

void kept_set(const Context& context, const KeptSetCall& call) {
  const KeptRows kept =
      filter_rows(context, plan_filter(call, context.device), call, call.workspace);
  write_kept_sets(context, plan_kept_sets(call, context.device), call, kept);
}

void token_logprobs(const Context& context, const TokenLogprobsCall& call) {
  look_up_tokens(context, plan_token_lookups(call), call);
}

}  // namespace jaxfix::cuda
