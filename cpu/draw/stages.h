// The stages that draw with replacement. Each `draw_` writes the draws and the faults.
#pragma once

#include "cpu/draw/end_table.h"
#include "cpu/draw/lookups.h"
#include "cpu/draw/tile_search.h"

namespace jaxfix::cpu {

// All the stages of a plan, for a call with no filter.
void draw_with_replacement(const Context& context, const DrawPlan& plan, const SampleCall& call);

struct TableScratch {
  Scratch<uint64_t> ends;
  Scratch<uint32_t> guide;
};

void draw_from_table(const Context& context, const SampleCall& call, int64_t distribution,
                     const Settings& settings, uint64_t total, const EndTable& table);

// For all the rows that share the distribution, by the plan's tiles or its table.
template <class T, bool kLog>
void draw_from_row(const Context& context, const DrawPlan& plan, const SampleCall& call,
                   int64_t distribution, const Settings& settings,
                   const WeighedRow<T, kLog>& weighed, TableScratch& scratch) {
  const RowSummary& summary = weighed.summary;
  if (summary.fault != Fault::kNone) return fail_draws(call, distribution, summary.fault);
  if (plan.route.route == DrawRoute::kTiles) {
    return look_up_draws(context, call, distribution, settings, summary.total,
                         EachPoint{[&](uint64_t point) { return class_at(weighed, point); }});
  }
  const ClassEnds ends =
      write_class_ends(context, weighed, scratch.ends.reserve(call.classes + kEndWindow));
  const EndTable table = write_guide(context, plan.guide_bits, ends, scratch.guide);
  draw_from_table(context, call, distribution, settings, summary.total, table);
}

}  // namespace jaxfix::cpu
