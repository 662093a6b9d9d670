#include "core/ops/sample_logits.h"

#include "cpu/draw/stages.h"
#include "cpu/draw/trials.h"
#include "cpu/filter/kept_row.h"

namespace jaxfix::cpu {
namespace {

template <class T>
void decode(const Context& context, const DrawPlan& plan, const SampleCall& call,
            int64_t distribution, KeptScratch<T>& scratch, TableScratch& table) {
  using Scale = LogitScale<Wide<T>>;
  const Settings settings(call, distribution);
  const Row<T> row = row_of(context, call, distribution, scratch.masked);

  // Trials are drawn from all the classes, and weighing those finds the tops too.
  std::optional<WeighedRow<T, true>> all;
  if (settings.has_trials(row.classes))
    all = weigh_row<true>(context, row, settings, scratch.all_tiles);
  const TileTops tops = all ? all->tops : find_tops<Scale>(context, row, scratch.all_tiles);
  const KeptRow<T> kept = filter_row(context, row, tops, settings, scratch);
  const Cutoff<Wide<T>> cutoff = kept.row.cutoff;
  if (kept.fault != Fault::kNone) all.reset();
  if (all && call.sharers == 1 && !call.logprobs) {  // A kept trial then spares the weighing.
    if (const auto trial = first_kept_trial(*all, cutoff, call.keys.stream(distribution))) {
      return store_draw<T>(call, distribution, distribution, 0, *trial, all->summary, settings);
    }
  }
  const auto weighed = weigh_kept(context, kept, settings, scratch);
  draw_from_row(context, plan, call, distribution, settings, weighed, table);
  if (all) prefer_kept_trials(context, call, distribution, *all, cutoff);
  write_logprobs<T>(call, distribution, weighed.summary, settings);
}

}  // namespace

void sample_logits(const Context& context, const SampleCall& call) {
  const DrawPlan plan = plan_draw(context, call);
  if (!call.filters && !call.mask.data) return draw_with_replacement(context, plan, call);
  dispatch_float(call.dtype, [&](auto element) {
    parallel_rows(context, plan.threads, [&](const Context& inner, int64_t begin, int64_t end) {
      KeptScratch<decltype(element)> scratch;
      TableScratch table;
      for (int64_t distribution = begin; distribution < end; ++distribution) {
        decode(inner, plan, call, distribution, scratch, table);
      }
    });
  });
}

}  // namespace jaxfix::cpu
