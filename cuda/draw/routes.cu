#include "cuda/draw/stages.h"
#include "cuda/platform/workspace.cuh"

namespace jaxfix::cuda {

void draw_with_replacement(const Context& context, const DrawPlan& plan, const DrawJob& job) {
  const SampleCall& call = job.call;
  const SampleLayout layout = layout_of(call);
  require_room(call.workspace, layout);
  const PerRow<TileRecord> records(call.workspace, layout.records);
  const PerRow<uint64_t> ends(call.workspace, layout.ends);
  const auto summarize = [&] { return summarize_tiles(context, plan.summarize, call, records); };
  const auto scan = [&](const TileMasses& masses) {
    return scan_tiles(context, plan.scan, call, masses, {call.workspace, layout.summary});
  };
  switch (plan.route.route) {
    case DrawRoute::kSharedClasses:
      return draw_from_shared_classes(context, plan, job);
    case DrawRoute::kSharedRuns:
      return draw_from_shared_runs(context, plan, job);
    case DrawRoute::kSingle: {
      const SingleDrawWords words = single_draw_words_of(call);
      const TileMasses tiles =
          summarize_tiles(context, plan.summarize, call, records, {call.keys, words});
      return draw_single(context, plan, call, tiles, words);
    }
    case DrawRoute::kTiles:
      return draw_from_tiles(context, plan, job, scan(summarize()));
    case DrawRoute::kStoredRuns: {
      const RunEnds runs = write_run_ends(context, plan.write_ends, job, records, ends);
      return draw_from_stored_runs(context, plan, job, scan(runs.tiles), runs);
    }
    case DrawRoute::kStoredClasses: {
      const GuidedEnds guided =
          write_class_ends(context, plan.write_ends, call, job.cutoffs, scan(summarize()), ends,
                           {call.workspace, layout.guide}, layout.guide_edges);
      return draw_from_stored_classes(context, plan, job, guided);
    }
  }
}

}  // namespace jaxfix::cuda
