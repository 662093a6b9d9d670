#include "cuda/filter/stages.h"
#include "cuda/scores/stages.h"

namespace jaxfix::cuda {

void filter_logits(const Context& context, const FilterLogitsCall& call) {
  const KeptRows kept =
      filter_rows(context, plan_filter(call, context.device), call, call.workspace);
  write_filtered_logits(context, plan_filtered_logits(call, context.device), call, kept);
}

}  // namespace jaxfix::cuda
