#include "core/ops/mean_weight.h"

#include "cpu/platform/plan.h"
#include "cpu/rows/masses.h"

namespace jaxfix::cpu {

void mean_weight(const Context& context, const MeanWeightCall& call) {
  const ThreadPlan plan = plan_threads(context, call.distributions, call.classes);
  dispatch_weighted(call, [&](auto element, auto log) {
    using T = decltype(element);
    constexpr bool kLog = decltype(log)::value;
    parallel_rows(context, plan, [&](const Context& inner, int64_t begin, int64_t end) {
      Scratch<uint64_t> tiles;
      for (int64_t row = begin; row < end; ++row) {
        const auto weighed = weigh_row<kLog>(inner, row_of<T>(call, row), {}, tiles);
        store_mean_weight<ScaleFor<T, kLog>>(call, row, weighed.summary);
      }
    });
  });
}

}  // namespace jaxfix::cpu
