#pragma once

#include "cuda/resample/plan.h"
#include "cuda/rows/stages.h"

namespace jaxfix::cuda {

// What is left to draw at random, beside the running count of the classes' whole copies. A method
// without whole copies has none.
struct Residue {
  ClassEnds open;
  PerRow<uint32_t> copies;
};

// Residual resampling (Liu and Chen, 1998). `room` is where the result goes.
Residue take_whole_copies(const Context& context, const ChunkedScan& plan, const ClassEnds& ends,
                          int64_t draws, const Residue& room, PerRow<uint64_t> chunk_sums);

// Writes the draws, in order, and the faults.
void draw_sorted(const Context& context, const SpacingPlan& plan, const SampleCall& call,
                 const GuidedEnds& open, PerRow<uint32_t> copies);

}  // namespace jaxfix::cuda
