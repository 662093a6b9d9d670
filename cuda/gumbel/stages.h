#pragma once

#include "cuda/gumbel/plan.h"
#include "cuda/rows/stages.h"

namespace jaxfix::cuda {

// The race of core/sampling/gumbel.h. It writes the draws and the faults.
void race_kept_classes(const Context& context, const Grid& grid, const SampleCall& call,
                       const KeptRows& kept);

}  // namespace jaxfix::cuda
