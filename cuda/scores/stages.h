// The stages that turn kept sets into results. The first two also write the faults.
#pragma once

#include "core/ops/top_logprobs.h"
#include "cuda/rows/stages.h"
#include "cuda/scores/plan.h"

namespace jaxfix::cuda {

void write_filtered_logits(const Context& context, const Grid& grid, const FilterLogitsCall& call,
                           const KeptRows& kept);

void write_kept_sets(const Context& context, const Grid& grid, const KeptSetCall& call,
                     const KeptRows& kept);

void look_up_tokens(const Context& context, const Grid& grid, const TokenLogprobsCall& call);

// Of the tokens that the call has already ranked.
void score_ranked_classes(const Context& context, const Grid& grid, const TopLogprobsCall& call,
                          const KeptRows& kept);

// Each tile's, as core/sampling/entropy.h has it. A tile of no mass may have none.
struct DepthSums {
  PerRow<uint64_t> values;
};

// With no cutoffs it writes the records too. With them, it reads those.
void sum_depths(const Context& context, const TilePass& pass, const FilteredRows& rows,
                const Cutoffs& cutoffs, PerRow<TileRecord> records, DepthSums out);

void write_entropies(const Context& context, const KeptSetCall& call, const KeptRows& kept,
                     DepthSums depths);

}  // namespace jaxfix::cuda
