// How the stages that read kept sets out are launched.
#pragma once

#include "core/ops/filter_logits.h"
#include "core/ops/token_logprobs.h"
#include "cuda/platform/grid.h"

namespace jaxfix::cuda {

// The 16-byte packs that a thread writes, which spread the cost of finding its row.
inline constexpr int kFilteredPacks = 4;

// A row may start anywhere in a pack, and has whole warps.
template <class T>
JAXFIX_INLINE int64_t threads_of_filtered_row(int64_t classes) {
  return round_up(ceil_div(classes * sizeof(T) / 16 + 2, kFilteredPacks), kWarp);
}

inline Grid plan_filtered_logits(const FilterLogitsCall& call, const Device& device) {
  Grid grid;
  dispatch_float(call.dtype, [&](auto element) {
    grid = item_grid(call.distributions, threads_of_filtered_row<decltype(element)>(call.classes));
  });
  return started_early(grid, device);
}

inline Grid plan_kept_sets(const KeptSetCall& call, const Device& device) {
  return started_early(item_grid(call.distributions, 1), device);
}

inline Grid plan_token_lookups(const TokenLogprobsCall& call) {
  return item_grid(call.distributions, call.tokens_per_row);
}

}  // namespace jaxfix::cuda
