#include "core/ops/sample_gumbel.h"

#include "cpu/draw/gumbel.h"
#include "cpu/draw/lookups.h"
#include "cpu/filter/kept_row.h"

namespace jaxfix::cpu {
namespace {

template <class T>
void draw_from_row(const Context& context, const SampleCall& call, int64_t distribution, Row<T> row,
                   const Settings& settings, KeptScratch<T>& scratch) {
  const KeptRow<T> kept = filter_row(context, row, settings, scratch);
  if (kept.fault != Fault::kNone) {
    fail_draws(call, distribution, kept.fault);
  } else {
    const GumbelDraw<T> draw(kept.row, kept.tops, settings.temperature);
    const ThreadPlan plan = plan_threads(context, call.sharers, row.classes);
    parallel_rows(context, plan, [&](const Context& inner, int64_t begin, int64_t end) {
      for (int64_t sharer = begin; sharer < end; ++sharer) {
        const int64_t result = call.row(distribution, sharer);
        call.out.store(result, draw.winner(inner, call.keys.stream(result)));
        call.faults[result] = Fault::kNone;
      }
    });
  }
  if (!call.logprobs) return;
  const RowSummary summary = weigh_kept(context, kept, settings, scratch).summary;
  write_logprobs<T>(call, distribution, summary, settings);
}

}  // namespace

void sample_gumbel(const Context& context, const SampleCall& call) {
  for_each_distribution(
      context, call, call.classes * call.sharers,
      [&](const Context& inner, auto&&... row) { draw_from_row(inner, call, row...); });
}

}  // namespace jaxfix::cpu
