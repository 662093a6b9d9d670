#include "core/ops/token_logprobs.h"

#include "cpu/draw/tuning.h"
#include "cpu/platform/context.h"

namespace jaxfix::cpu {

void token_logprobs(const Context& context, const TokenLogprobsCall& call) {
  const int64_t count = call.tokens_per_row;
  dispatch_float(call.dtype, [&](auto element) {
    parallel_for(
        context, call.distributions * count, kLookupGrain, [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i)
            call.logprobs[i] = token_logprob<decltype(element)>(call, i / count, i % count);
        });
  });
}

}  // namespace jaxfix::cpu
