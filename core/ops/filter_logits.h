#pragma once

#include "core/base/op.h"
#include "core/sampling/filters.h"

namespace jaxfix {

struct FilterLogitsCall : FilteredRows {
  void* out;  // A row for each distribution, of the logits' dtype.
  Fault* faults;
  Workspace workspace;  // A KeptLayout.
};

// What stands in for a class that is not kept. NaN has the same bits on every device.
template <class T>
JAXFIX_INLINE T filler(Fault fault) {
  using Real = Wide<T>;
  if (fault == Fault::kNone) return narrow<T>(-kInfinity<Real>);
  if constexpr (sizeof(T) == 2) {
    return {std::is_same_v<T, Float16> ? uint16_t{0x7e00} : uint16_t{0x7fc0}};
  } else {
    return kNaN<T>;
  }
}

template <class T>
JAXFIX_INLINE T filtered_logit(T x, uint32_t index, const Cutoff<Wide<T>>& cutoff, Fault fault) {
  return (fault == Fault::kNone) & cutoff.keeps(widen(x), index) ? x : filler<T>(fault);
}

JAXFIX_DECLARE_OP(filter_logits, FilterLogitsCall);

}  // namespace jaxfix
