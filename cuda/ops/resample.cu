#include "cuda/draw/stages.h"
#include "cuda/platform/workspace.cuh"
#include "cuda/resample/stages.h"

namespace jaxfix::cuda {
namespace {

template <class AnyLayout>
TileEnds weigh_tiles(const Context& context, const TilePass& pass, const Grid& scan,
                     const SampleCall& call, const AnyLayout& layout) {
  require_room(call.workspace, layout);
  const TileMasses masses = summarize_tiles(context, pass, call, {call.workspace, layout.records});
  return scan_tiles(context, scan, call, masses, {call.workspace, layout.summary});
}

void resample_by_counts(const Context& context, const SampleCall& call) {
  const StrataPlan plan = plan_strata(call, context.device);
  if (!plan.summarize.grid) return count_strata(context, plan, call, {});
  count_strata(context, plan, call,
               weigh_tiles(context, plan.summarize, plan.scan, call, layout_of(call)));
}

void resample_by_spacings(const Context& context, const SampleCall& call) {
  const SpacingPlan plan = plan_spacings(call, context.device);
  const Workspace& space = call.workspace;
  require_room(call.row_workspace, SpacingLayout(call.draws, call.method));
  if (call.method == Method::kMultinomial) {
    const SampleLayout layout = layout_of(call);
    const TileEnds tiles = weigh_tiles(context, plan.tiles, plan.scan, call, layout);
    const ClassEnds ends =
        write_class_ends(context, plan.tiles, call, {}, tiles, {space, layout.ends});
    return draw_sorted(context, plan, call, {ends, {}});
  }
  const ResidualLayout layout(call.classes);
  const TileEnds tiles = weigh_tiles(context, plan.tiles, plan.scan, call, layout);
  const ClassMasses masses =
      write_class_masses(context, plan.tiles, call, tiles, {space, layout.masses});
  const Residue residue = take_whole_copies(context, plan.take_copies, masses, call.draws,
                                            {space, layout.copies}, {space, layout.chunk_sums});
  draw_sorted(context, plan, call, residue);
}

}  // namespace

void resample(const Context& context, const SampleCall& call) {
  switch (choose_resampling(call, context.device).route) {
    case ResampleRoute::kLookups:
      return draw_with_replacement(context, plan_draw(call, context.device),
                                   {{}, Purpose::kDraw, call});
    case ResampleRoute::kCounts:
      return resample_by_counts(context, call);
    case ResampleRoute::kSpacings:
      return resample_by_spacings(context, call);
  }
}

}  // namespace jaxfix::cuda
