#include "cuda/draw/stages.h"
#include "cuda/platform/workspace.cuh"
#include "cuda/resample/stages.h"

namespace jaxfix::cuda {

void resample(const Context& context, const SampleCall& call) {
  // Systematic and stratified points are looked up one by one, as independent ones are.
  if (!uses_spacings(call.method)) {
    return draw_with_replacement(context, plan_draw(call, context.device),
                                 {{}, Purpose::kDraw, call});
  }
  const SpacingPlan plan = plan_spacings(call, context.device);
  const SampleLayout layout = layout_of(call);
  const Workspace& space = call.workspace;
  require_room(space, layout);
  require_room(call.row_workspace, SpacingLayout(call.draws, call.method));

  const TileMasses masses = summarize_tiles(context, plan.tiles, call, {space, layout.records});
  const TileEnds tiles = scan_tiles(context, plan.scan, call, masses, {space, layout.summary});
  const ClassEnds ends =
      write_class_ends(context, plan.tiles, call, {}, tiles, {space, layout.ends});
  Residue residue{ends, {}};
  if (plan.take_copies.grid) {
    const Residue room{{{space, layout.residual_ends}, ends.summaries, ends.classes},
                       {space, layout.copies}};
    residue = take_whole_copies(context, plan.take_copies, ends, call.draws, room,
                                {space, layout.chunk_sums});
  }
  const GuidedEnds open = write_guide(context, plan.write_guide, residue.open,
                                      {space, layout.guide}, layout.guide_bits);
  draw_sorted(context, plan, call, open, residue.copies);
}

}  // namespace jaxfix::cuda
