#pragma once

#include "core/base/op.h"
#include "core/sampling/filters.h"

namespace jaxfix {

// Each row's kept set and normaliser, for token_logprobs and its derivatives.
struct KeptSetCall : FilteredRows {
  void* levels;     // kLevels of the logits' wide type for each row. NaN in a row with a fault.
  uint32_t* words;  // kWords for each row.
  Fault* faults;
  Workspace workspace;  // A KeptLayout.

  enum Level { kFloor, kTop, kRoundedLogTotal, kLevels };
  enum Word { kLast, kLogTotalLow, kLogTotalHigh, kWords };
};

template <class Real>
JAXFIX_INLINE void store_kept_set(const KeptSetCall& call, int64_t row, const Cutoff<Real>& cutoff,
                                  const RowSummary& summary) {
  using C = KeptSetCall;
  const bool good = summary.fault == Fault::kNone;
  const double exact = good ? log_total(summary) : 0;
  Real* levels = static_cast<Real*>(call.levels) + row * C::kLevels;
  uint32_t* words = call.words + row * C::kWords;
  // One form for each kept set: -inf is never kept, and zero has no sign.
  const Cutoff<Real> finite = cutoff.at_least(-kLargest<Real>);
  levels[C::kFloor] = good ? finite.floor + 0 : kNaN<Real>;
  levels[C::kTop] = good ? LogitScale<Real>::value(summary.top_rank) : kNaN<Real>;
  levels[C::kRoundedLogTotal] = good ? static_cast<Real>(exact) : kNaN<Real>;
  words[C::kLast] = good ? finite.last : 0;
  words[C::kLogTotalLow] = static_cast<uint32_t>(to_bits(exact));
  words[C::kLogTotalHigh] = static_cast<uint32_t>(to_bits(exact) >> 32);
  call.faults[row] = summary.fault;
}

JAXFIX_DECLARE_OP(kept_set, KeptSetCall);

}  // namespace jaxfix
