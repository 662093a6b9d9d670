#pragma once

#include "cuda/counts/plan.h"
#include "cuda/platform/context.h"

namespace jaxfix::cuda {

// Leaves the subtotal of each tree at its root in the workspace.
void sum_trees(const Context& context, const ForestPass& pass, const CountsCall& call);

// Replaces a tier's leaves by their counts, or in the lowest tier writes the result. The tier above
// must have been split. The highest writes the faults.
void split_trees(const Context& context, const ForestPass& pass, const CountsCall& call);

}  // namespace jaxfix::cuda
