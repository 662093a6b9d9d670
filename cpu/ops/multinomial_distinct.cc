#include "core/ops/multinomial_distinct.h"

#include <memory>

#include "cpu/distinct/plan.h"
#include "cpu/distinct/short_race.h"
#include "cpu/distinct/stages.h"

namespace jaxfix::cpu {
namespace {

template <class T, bool kLog>
void race_one_by_one(const Context& context, const RaceCall& call, int64_t begin, int64_t end) {
  using Scale = ScaleFor<T, kLog>;
  Scratch<uint64_t> tiles;
  Scratch<Finisher> spare;
  Leaders leaders(call.draws, call.classes);
  for (int64_t distribution = begin; distribution < end; ++distribution) {
    const Row<T> row = row_of<T>(call, distribution);
    const uint64_t top_rank = find_tops<Scale>(context, row, tiles).top_rank;
    if (const Fault fault = fault_of<Scale>(top_rank); fault != Fault::kNone) {
      close_row(call, distribution, fault, 0);
      continue;
    }
    const Race<Scale> race(top_rank);
    const Stream stream = call.keys.stream(distribution);
    const Finishers finishers = race_for_leaders(context, race, stream, row, leaders);
    const Winners winners = sort_winners(context, finishers, call.draws, spare);
    close_row(call, distribution, Fault::kNone,
              write_order(call, distribution, race, row, winners));
  }
}

}  // namespace

void multinomial_distinct(const Context& context, const RaceCall& call) {
  const RacePlan plan = plan_race(context, call);
  const int64_t shorts = plan.side_by_side_rows;
  dispatch_weighted(call, [&](auto element, auto log) {
    using T = decltype(element);
    constexpr bool kLog = decltype(log)::value;
    if (shorts > 0) {
      parallel_for(context, shorts, plan.side_by_side_grain, [&](int64_t begin, int64_t end) {
        std::make_unique<ShortRaces<T, kLog>>(call)->run(begin, end);
      });
    }
    if (shorts == call.distributions) return;
    parallel_rows(context, plan.threads, [&](const Context& inner, int64_t begin, int64_t end) {
      race_one_by_one<T, kLog>(inner, call, shorts + begin, shorts + end);
    });
  });
}

}  // namespace jaxfix::cpu
