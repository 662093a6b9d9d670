#include "core/ops/multinomial_distinct.h"

#include <memory>

#include "cpu/distinct/plan.h"
#include "cpu/distinct/short_rows.h"
#include "cpu/distinct/stages.h"

namespace jaxfix::cpu {
namespace {

template <class T, bool kLog>
void draw_one_by_one(const Context& context, const DistinctCall& call, int64_t begin, int64_t end) {
  using Scale = ScaleFor<T, kLog>;
  Scratch<uint64_t> tiles;
  Scratch<ScoredClass> spare;
  TopK top_k(call.draws, call.classes);
  for (int64_t distribution = begin; distribution < end; ++distribution) {
    const Row<T> row = row_of<T>(call, distribution);
    const uint64_t ordered_top = find_tops<Scale>(context, row, tiles).ordered_top;
    if (const Fault fault = fault_of<Scale>(ordered_top); fault != Fault::kNone) {
      close_row(call, distribution, fault, 0);
      continue;
    }
    const ExponentialScorer<Scale> scorer(ordered_top);
    const Stream stream = call.keys.stream(distribution);
    const ScoredClasses scored = score_row(context, scorer, stream, row, top_k);
    const Winners winners = sort_winners(context, scored, call.draws, spare);
    close_row(call, distribution, Fault::kNone,
              write_order(call, distribution, scorer, row, winners));
  }
}

}  // namespace

void multinomial_distinct(const Context& context, const DistinctCall& call) {
  const DistinctPlan plan = plan_distinct(context, call);
  const int64_t shorts = plan.side_by_side_rows;
  dispatch_weighted(call, [&](auto element, auto log) {
    using T = decltype(element);
    constexpr bool kLog = decltype(log)::value;
    if (shorts > 0) {
      parallel_for(context, shorts, plan.side_by_side_grain, [&](int64_t begin, int64_t end) {
        std::make_unique<ShortDistinctRows<T, kLog>>(call)->draw_rows(begin, end);
      });
    }
    if (shorts == call.distributions) return;
    parallel_rows(context, plan.threads, [&](const Context& inner, int64_t begin, int64_t end) {
      draw_one_by_one<T, kLog>(inner, call, shorts + begin, shorts + end);
    });
  });
}

}  // namespace jaxfix::cpu
