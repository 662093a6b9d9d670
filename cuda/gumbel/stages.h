#pragma once

#include "cuda/gumbel/plan.h"
#include "cuda/rows/stages.h"

namespace jaxfix::cuda {

// The Gumbel-max draw of core/sampling/gumbel.h. It writes the draws and the faults.
void draw_gumbel_max(const Context& context, const Grid& grid, const SampleCall& call,
                     const KeptRows& kept);

}  // namespace jaxfix::cuda
