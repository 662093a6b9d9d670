// The stages that turn kept sets into results. The first two also write the faults.
#pragma once

#include "cuda/rows/stages.h"
#include "cuda/scores/plan.h"

namespace jaxfix::cuda {

void write_filtered_logits(const Context& context, const Grid& grid, const FilterLogitsCall& call,
                           const KeptRows& kept);

void write_kept_sets(const Context& context, const Grid& grid, const KeptSetCall& call,
                     const KeptRows& kept);

void look_up_tokens(const Context& context, const Grid& grid, const TokenLogprobsCall& call);

}  // namespace jaxfix::cuda
