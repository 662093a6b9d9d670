#include "core/ops/table.h"

#include "cpu/platform/plan.h"
#include "cpu/table/stages.h"

namespace jaxfix::cpu {

void table_build(const Context& context, const TableResult& call) {
  const ThreadPlan plan = plan_threads(context, call.distributions, round_up(call.classes, kTile));
  parallel_rows(context, plan, [&](const Context& inner, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      sum_tiles(inner, call, row);
      scan_table(call, row);
    }
  });
}

void table_set(const Context& context, const TableSetCall& call) {
  if (call.list.count == 0) return;
  const int64_t updates = call.list.count, tiles = ceil_div(call.classes, kTile);
  const ThreadPlan plan =
      plan_threads(context, call.distributions, updates + min(updates, tiles) * kTile + tiles);
  parallel_rows(context, plan, [&](const Context& inner, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      write_updates(call, row);
      sum_tiles(inner, call, row, &call.list);
      scan_table(call, row);
    }
  });
}

// A draw reads a run, and a probability takes about as long.
constexpr int64_t kLookupGrain = kGrain / kRun;

void table_sample(const Context& context, const TableSampleCall& call) {
  parallel_for(context, call.distributions * call.draws, kLookupGrain,
               [&](int64_t begin, int64_t end) { draw_from_table(call, begin, end); });
}

void table_probability(const Context& context, const TableProbabilityCall& call) {
  parallel_for(context, call.distributions * call.list.count, kLookupGrain,
               [&](int64_t begin, int64_t end) { write_probabilities(call, begin, end); });
}

}  // namespace jaxfix::cpu
