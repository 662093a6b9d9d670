#include "core/ops/sample_logits.h"

#include "cpu/draw/stages.h"
#include "cpu/draw/trials.h"
#include "cpu/filter/kept_set.h"

namespace jaxfix::cpu {
namespace {

template <class T>
struct DecodingScratch {
  Scratch<uint64_t> all_tiles, kept_tiles;
  FilterScratch<Wide<T>> filter;
  TableScratch table;
};

template <class T>
void decode(const Context& context, const DrawPlan& plan, const SampleCall& call,
            int64_t distribution, DecodingScratch<T>& scratch) {
  using Scale = LogitScale<Wide<T>>;
  const Settings settings(call, distribution);
  const Row<T> row = row_of<T>(call, distribution);

  // Trials are drawn from all the classes, and weighing those finds the tops too.
  std::optional<WeighedRow<T, true>> all;
  if (settings.has_trials(row.classes))
    all = weigh_row<true>(context, row, settings, scratch.all_tiles);
  const TileTops tops = all ? all->tops : find_tops<Scale>(context, row, scratch.all_tiles);
  if (const Fault fault = settings.fault<Scale>(tops.top_rank); fault != Fault::kNone) {
    fail_draws(call, distribution, fault);
    return write_logprobs<T>(call, distribution, {tops.top_rank, 0, 0, fault}, settings);
  }

  const KeptSet<Wide<T>> kept = find_kept_set(context, row, tops, settings, scratch.filter);
  if (all && call.sharers == 1 && !call.logprobs) {  // A kept trial then spares the weighing.
    if (const auto trial = first_kept_trial(*all, kept.floor, call.keys.stream(distribution))) {
      return store_draw<T>(call, distribution, distribution, 0, *trial, all->summary, settings);
    }
  }
  const auto weighed =
      weigh_from_floor(context, row, tops, kept.floor, settings, scratch.kept_tiles);
  draw_from_row(context, plan, call, distribution, settings, weighed, scratch.table);
  if (all) prefer_kept_trials(context, call, distribution, *all, kept.floor);
  write_logprobs<T>(call, distribution, weighed.summary, settings);
}

}  // namespace

void sample_logits(const Context& context, const SampleCall& call) {
  const DrawPlan plan = plan_draw(context, call);
  if (!call.filters) return draw_with_replacement(context, plan, call);
  dispatch_float(call.dtype, [&](auto element) {
    parallel_rows(context, plan.threads, [&](const Context& inner, int64_t begin, int64_t end) {
      DecodingScratch<decltype(element)> scratch;
      for (int64_t distribution = begin; distribution < end; ++distribution) {
        decode(inner, plan, call, distribution, scratch);
      }
    });
  });
}

}  // namespace jaxfix::cpu
