#include "cuda/filter/stages.h"
#include "cuda/gumbel/stages.h"

namespace jaxfix::cuda {

void sample_gumbel(const Context& context, const SampleCall& call) {
  const KeptRows kept =
      filter_rows(context, plan_filter(call, context.device), call, call.workspace);
  race_kept_classes(context, plan_gumbel_race(call, context.device), call, kept);
}

}  // namespace jaxfix::cuda
