#include "cpu/draw/stages.h"

#include <memory>

#include "cpu/draw/short_rows.h"

namespace jaxfix::cpu {

void draw_from_table(const Context& context, const SampleCall& call, int64_t distribution,
                     const Settings& settings, uint64_t total, const EndTable& table) {
  look_up_draws(context, call, distribution, settings, total, table);
}

void draw_with_replacement(const Context& context, const DrawPlan& plan, const SampleCall& call) {
  dispatch_weighted(call, [&](auto element, auto log) {
    using T = decltype(element);
    constexpr bool kLog = decltype(log)::value;
    parallel_rows(context, plan.threads, [&](const Context& inner, int64_t begin, int64_t end) {
      if (plan.route.route == DrawRoute::kShortRows) {
        return std::make_unique<ShortRows<T, kLog>>(inner, call)->draw_rows(begin, end);
      }
      Scratch<uint64_t> tiles;
      TableScratch table;
      for (int64_t distribution = begin; distribution < end; ++distribution) {
        const Settings settings(call, distribution);
        const auto weighed = weigh_row<kLog>(inner, row_of<T>(call, distribution), settings, tiles);
        draw_from_row(inner, plan, call, distribution, settings, weighed, table);
        write_logprobs<T>(call, distribution, weighed.summary, settings);
      }
    });
  });
}

}  // namespace jaxfix::cpu
