// The stage that finds a row's kept set. It takes no key.
#pragma once

#include "core/sampling/filters.h"
#include "cpu/filter/select.h"

namespace jaxfix::cpu {

template <class Real>
using FilterScratch = ListScratch<Real>;

// For a row and settings with no fault. The floor is finite.
template <class T>
Cutoff<Wide<T>> find_kept_set(const Context& context, Row<T> row, TileTops tops,
                              const Settings& settings, FilterScratch<Wide<T>>& scratch);

// The k-th largest logit of a row with no fault, which may be -inf, and how many of its ties are
// among the k. For 1 <= k <= classes.
template <class T>
Boundary<Wide<T>> kth_largest(LogitRow<T> row, int64_t k, FilterScratch<Wide<T>>& scratch);

}  // namespace jaxfix::cpu
