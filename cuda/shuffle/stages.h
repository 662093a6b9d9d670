// The stages of core/shuffle/shuffle.h, and what each leaves in the workspace.
#pragma once

#include "cuda/platform/context.h"
#include "cuda/shuffle/plan.h"

namespace jaxfix::cuda {

// Each row's elements, in 2^bits leaves. Both arrays hold uint32.
struct ShuffleLeaves {
  Workspace values;
  Workspace starts;  // By leaf, and then the row's end.
  int bits;
};

// Each row's first swaps, as the lists of swap_lists.cuh.
struct LinkedSwaps {
  PartialShuffleLayout layout;
};

// It uses the result as scratch.
ShuffleLeaves partition_by_digits(const Context& context, const std::vector<DigitsPlan>& levels,
                                  const UniformCall& call);
LinkedSwaps link_swaps(const Context& context, const ShufflePlan& plan, const UniformCall& call);

// Each of these writes the result.
void shuffle_in_block(const Context& context, const ShufflePlan& plan, const UniformCall& call);
void shuffle_leaves(const Context& context, const ShufflePlan& plan, const UniformCall& call,
                    const ShuffleLeaves& leaves);
void draw_prefix_in_block(const Context& context, const ShufflePlan& plan, const UniformCall& call);
void follow_swaps(const Context& context, const ShufflePlan& plan, const UniformCall& call,
                  const LinkedSwaps& swaps);
void draw_bounded(const Context& context, const Grid& grid, const UniformCall& call);

}  // namespace jaxfix::cuda
