// How a call draws with replacement. Every route gives the same draws.
#pragma once

#include "core/sampling/draws.h"
#include "cpu/draw/tuning.h"
#include "cpu/platform/plan.h"

namespace jaxfix::cpu {

// Routes differ in which ends they keep. The fewer, the more a lookup reads again.
enum class DrawRoute {
  kShortRows,  // Every class's, for a batch of rows of one tile.
  kTiles,      // Every tile's.
  kTable,      // Every class's, with a guide.
};

struct DrawPlan {
  Option<DrawRoute> route;
  ThreadPlan threads;
  int guide_bits;  // A table's guide has at most 2^guide_bits buckets, and at least half that.
};

inline ThreadPlan plan_draw_threads(const Context& context, const SampleCall& call) {
  return plan_threads(context, call.distributions, call.classes + kLookupWork * call.lookups());
}

inline DrawPlan plan_draw(const Context& context, const SampleCall& call) {
  using R = DrawRoute;
  const int64_t classes = call.classes, lookups = call.lookups();
  const auto route = choose<R>(
      context.overrides,
      {{R::kShortRows, "cpu.draw.short_rows", classes <= kTile && !call.filters && !call.mask.data,
        cost_if(lookups <= most_short_row_lookups(classes))},
       {R::kTiles, "cpu.draw.tiles", true,
        cost_if(lookups <= 1 + classes / kTabledClassesPerLookup)},
       {R::kTable, "cpu.draw.table", true, kUsualRoute}});
  return {route, plan_draw_threads(context, call),
          bit_length(std::min(classes / kClassesPerBucket, lookups) + 1)};
}

}  // namespace jaxfix::cpu
