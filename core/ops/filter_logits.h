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
  if constexpr (kIsMasked<T>) {
    return {filler<Stored<T>>(fault)};
  } else if constexpr (sizeof(T) == 2) {
    return {std::is_same_v<T, Float16> ? uint16_t{0x7e00} : uint16_t{0x7fc0}};
  } else {
    return kNaN<T>;
  }
}

template <class T>
JAXFIX_INLINE T filtered_logit(T x, bool allowed, uint32_t index, const Cutoff<Wide<T>>& cutoff,
                               Fault fault) {
  return (fault == Fault::kNone) & allowed & cutoff.keeps(widen(x), index) ? x : filler<T>(fault);
}

inline Signature filter_logits_signature() {
  return {"filter_logits",
          with_settings({weights_port("logits")}),
          {like("logits", "filtered", {"classes"}), faults_port()},
          {{"filters"}},
          {kept_scratch()}};
}

inline FilterLogitsCall read_filter_logits(const Arguments& arguments) {
  return {read_filtered_rows(arguments), arguments.result("filtered"),
          arguments.result<Fault>("faults"), arguments.scratch("kept")};
}

JAXFIX_DECLARE_OP(filter_logits, FilterLogitsCall);
JAXFIX_TARGET(filter_logits_signature(), read_filter_logits, filter_logits);

}  // namespace jaxfix
