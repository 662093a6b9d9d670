// The stages that every decoding op starts with, for one distribution.
#pragma once

#include "cpu/filter/kept_set.h"
#include "cpu/platform/plan.h"
#include "cpu/rows/masses.h"

namespace jaxfix::cpu {

// What a stage returns points into this, until that stage runs again.
template <class T>
struct KeptScratch {
  Scratch<uint64_t> all_tiles, kept_tiles;
  Scratch<T> masked, split_tile;
  FilterScratch<Wide<T>> filter;
};

// With a fault, it has no cutoff.
template <class T>
struct KeptRow {
  CutRow<T> row;
  TileTops tops;
  Fault fault;

  Wide<T> top() const { return LogitScale<Wide<T>>::value(tops.ordered_top); }
  Wide<T> top_of(int64_t tile) const { return LogitScale<Wide<T>>::value(tops.ordered_tops[tile]); }
  bool keeps_none_in(int64_t tile) const { return top_of(tile) < row.floor_in(tile); }
};

template <class T>
KeptRow<T> filter_row(const Context& context, Row<T> row, TileTops tops, const Settings& settings,
                      KeptScratch<T>& scratch) {
  const Fault fault = settings.fault<LogitScale<Wide<T>>>(tops.ordered_top);
  if (fault != Fault::kNone) return {{row}, tops, fault};
  const Cutoff<Wide<T>> cutoff = find_kept_set(context, row, tops, settings, scratch.filter);
  return {cut_row(row, cutoff, scratch.split_tile), tops, fault};
}

template <class T>
KeptRow<T> filter_row(const Context& context, Row<T> row, const Settings& settings,
                      KeptScratch<T>& scratch) {
  const TileTops tops = find_tops<LogitScale<Wide<T>>>(context, row, scratch.all_tiles);
  return filter_row(context, row, tops, settings, scratch);
}

template <class T>
WeighedRow<T, true> weigh_kept(const Context& context, const KeptRow<T>& kept,
                               const Settings& settings, KeptScratch<T>& scratch) {
  if (kept.fault == Fault::kNone)
    return weigh_kept(context, kept.row, kept.tops, settings, scratch.kept_tiles);
  return {kept.row,
          settings.temperature,
          kept.tops,
          nullptr,
          {kept.tops.ordered_top, 0, 0, kept.fault}};
}

// Both stages. A row that nothing cuts takes one pass.
template <class T>
WeighedRow<T, true> filter_and_weigh(const Context& context, Row<T> row, const Settings& settings,
                                     KeptScratch<T>& scratch) {
  const bool cuts = settings.greedy() || settings.has_top_k(row.classes) || settings.has_top_p() ||
                    settings.min_p != 0;
  if (!cuts) return weigh_row<true>(context, row, settings, scratch.all_tiles);
  return weigh_kept(context, filter_row(context, row, settings, scratch), settings, scratch);
}

// Calls body(inner, distribution, row, settings, scratch), which does about `work` for each.
template <class Body>
void for_each_distribution(const Context& context, const FilteredRows& call, int64_t work,
                           Body body) {
  const ThreadPlan plan = plan_threads(context, call.distributions, work);
  dispatch_float(call.dtype, [&](auto element) {
    using T = decltype(element);
    parallel_rows(context, plan, [&](const Context& inner, int64_t begin, int64_t end) {
      KeptScratch<T> scratch;
      for (int64_t i = begin; i < end; ++i)
        body(inner, i, row_of(inner, call, i, scratch.masked), Settings(call, i), scratch);
    });
  });
}

}  // namespace jaxfix::cpu
