// How a call draws with replacement. Every route gives the same draws.
#pragma once

#include "core/sampling/draws.h"
#include "cpu/draw/tuning.h"
#include "cpu/platform/plan.h"

namespace jaxfix::cpu {

// Routes differ in which ends they keep. The fewer, the more a lookup reads again.
enum class DrawRoute {
  kShortRows,  // Every class's, roughly, for a batch of rows of one tile.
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

inline bool fits_short_rows(const SampleCall& call) {
  return call.classes <= kTile && !call.filters && !call.mask.data;
}

inline bool suits_short_rows(const SampleCall& call) {
  return fits_short_rows(call) && call.distributions >= kBatchRows / 2 &&
         call.lookups() <= most_short_row_lookups(call.classes);
}

inline bool suits_tiles(const SampleCall& call) {
  return call.lookups() <= 1 + call.classes / kTabledClassesPerLookup;
}

inline DrawPlan plan_draw(const Context& context, const SampleCall& call) {
  using R = DrawRoute;
  const auto route =
      choose<R>(context.overrides, {{R::kShortRows, "cpu.draw.short_rows", fits_short_rows(call),
                                     cost_if(suits_short_rows(call))},
                                    {R::kTiles, "cpu.draw.tiles", true, cost_if(suits_tiles(call))},
                                    {R::kTable, "cpu.draw.table", true, kUsualRoute}});
  ThreadPlan threads = plan_draw_threads(context, call);
  if (route.route == R::kShortRows) threads.grain = round_up(threads.grain, kBatchRows);
  return {route, threads,
          bit_length(std::min(call.classes / kClassesPerBucket, call.lookups()) + 1)};
}

}  // namespace jaxfix::cpu
