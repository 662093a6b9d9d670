// The trial draws of core/sampling/filters.h.
#pragma once

#include <optional>

#include "core/sampling/draws.h"
#include "cpu/draw/tile_search.h"

namespace jaxfix::cpu {

// A result row's first trial that is kept. `all` has every class, and no fault.
template <class T>
std::optional<int64_t> first_kept_trial(const WeighedRow<T, true>& all, Cutoff<Wide<T>> cutoff,
                                        const Stream& stream) {
  for (int i = 0; i < kTrials; ++i) {
    const uint64_t word = word64(stream, Purpose::kTrial, i);
    const int64_t trial = class_at(all, multiply_high(word, all.summary.total));
    if (cutoff.keeps(widen(all.row.values[trial]), trial)) return trial;
  }
  return std::nullopt;
}

// Replaces the draw of each row that shares the distribution, if one of its trials is kept.
template <class T>
void prefer_kept_trials(const Context& context, const SampleCall& call, int64_t distribution,
                        const WeighedRow<T, true>& all, Cutoff<Wide<T>> cutoff) {
  parallel_for(context, call.sharers, kTrialGrain, [&](int64_t begin, int64_t end) {
    for (int64_t sharer = begin; sharer < end; ++sharer) {
      const int64_t row = call.row(distribution, sharer);
      if (const auto trial = first_kept_trial(all, cutoff, call.keys.stream(row)))
        call.out.store(row, *trial);
    }
  });
}

}  // namespace jaxfix::cpu
