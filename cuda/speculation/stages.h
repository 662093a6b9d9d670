// The stages of speculative sampling, once both models' kept sets are known.
#pragma once

#include "cuda/rows/stages.h"
#include "cuda/speculation/plan.h"

namespace jaxfix::cuda {

struct Speculation {
  KeptRows target;
  KeptRows draft;
  VerifyDraftCall call;
};

struct Judgements {
  PerRow<Judgement> values;
};

// The residual mass of each of a row's `count` chunks, at the position where a request ends.
struct ResidualSums {
  PerRow<uint64_t> values;
  int count;
};

Judgements judge_drafts(const Context& context, const Grid& grid, const Speculation& job,
                        Judgements room);

ResidualSums sum_residuals(const Context& context, const Grid& grid, const Speculation& job,
                           const Judgements& judgements, ResidualSums room);

// Writes the tokens, the counts and the faults. With no sums, it judges and sums for itself.
void draw_last_tokens(const Context& context, const Grid& grid, const Speculation& job,
                      const Judgements& judgements, const ResidualSums& sums);

}  // namespace jaxfix::cuda
