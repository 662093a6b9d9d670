// The stages that draw with replacement. Each `draw_from` writes the draws and the faults.
#pragma once

#include "cuda/draw/plan.h"
#include "cuda/rows/stages.h"

namespace jaxfix::cuda {

struct DrawJob {
  Cutoffs cutoffs;
  Purpose purpose;
  SampleCall call;
};

// All the stages of a plan. Where it leaves out `summarize`, the workspace must have those records.
void draw_with_replacement(const Context& context, const DrawPlan& plan, const DrawJob& job);

// The tiles' masses, and each run's end on its tile's scale.
struct RunEnds {
  TileMasses tiles;
  PerRow<uint64_t> ends;
};

RunEnds write_run_ends(const Context& context, const TilePass& pass, const DrawJob& job,
                       PerRow<TileRecord> records, PerRow<uint64_t> ends);

void draw_from_shared_classes(const Context& context, const DrawPlan& plan, const DrawJob& job);
void draw_from_shared_runs(const Context& context, const DrawPlan& plan, const DrawJob& job);
void draw_single(const Context& context, const DrawPlan& plan, const SampleCall& call,
                 const TileMasses& tiles, const SingleDrawWords& words);
void draw_from_tiles(const Context& context, const DrawPlan& plan, const DrawJob& job,
                     const TileEnds& tiles);
void draw_from_stored_runs(const Context& context, const DrawPlan& plan, const DrawJob& job,
                           const TileEnds& tiles, const RunEnds& runs);
void draw_from_stored_classes(const Context& context, const DrawPlan& plan, const DrawJob& job,
                              const GuidedEnds& ends);

}  // namespace jaxfix::cuda
