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

// Where each request ends, and the residual mass of each of that row's `count` chunks.
struct ResidualSums {
  PerRow<Judgement> judgements;
  PerRow<uint64_t> values;
  int count;
};

ResidualSums sum_residuals(const Context& context, const Grid& grid, const Speculation& job,
                           ResidualSums room);

// Writes the tokens, the counts and the faults. With no sums, it judges and sums for itself.
void draw_last_tokens(const Context& context, const Grid& grid, const Speculation& job,
                      const ResidualSums& sums);

}  // namespace jaxfix::cuda
