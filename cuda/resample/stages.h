#pragma once

#include "cuda/resample/plan.h"
#include "cuda/rows/stages.h"

namespace jaxfix::cuda {

// Writes systematic or stratified draws, and the faults. Short rows have no `tiles`.
void count_strata(const Context& context, const StrataPlan& plan, const SampleCall& call,
                  const TileEnds& tiles);

// What is left to draw at random, beside the running count of the classes' whole copies. A method
// without whole copies has none.
struct Residue {
  ClassEnds open;
  PerRow<uint32_t> copies;
};

// Residual resampling (Liu and Chen, 1998). The open ends take the place of the masses.
Residue take_whole_copies(const Context& context, const ChunkedScan& plan,
                          const ClassMasses& masses, int64_t draws, PerRow<uint32_t> copies,
                          PerRow<uint64_t> chunk_sums);

// Writes the draws, in order, and the faults.
void draw_sorted(const Context& context, const SpacingPlan& plan, const SampleCall& call,
                 const Residue& residue);

}  // namespace jaxfix::cuda
