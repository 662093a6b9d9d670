#include "core/ops/table.h"
#include "cuda/table/stages.h"

namespace jaxfix::cuda {

void table_build(const Context& context, const TableResult& call) {
  const SumsPlan plan = plan_table_sums(call, 0, context.device);
  sum_tiles(context, plan, call, {});
  scan_table(context, plan, call);
}

void table_set(const Context& context, const TableSetCall& call) {
  if (call.list.count == 0) return;
  const SetPlan plan = plan_table_set(call, call.list.count, context.device);
  write_updates(context, plan, call);
  sum_tiles(context, plan.sums, call, call.list);
  scan_table(context, plan.sums, call);
}

void table_sample(const Context& context, const TableSampleCall& call) {
  draw_from_table(context, plan_table_draws(call.distributions, call.draws, context.device), call);
}

void table_probability(const Context& context, const TableProbabilityCall& call) {
  write_probabilities(context, plan_table_probabilities(call.distributions, call.list.count), call);
}

}  // namespace jaxfix::cuda
