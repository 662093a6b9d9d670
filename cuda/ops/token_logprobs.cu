#include "cuda/filter/stages.h"
#include "cuda/platform/workspace.cuh"
#include "cuda/scores/stages.h"

namespace jaxfix::cuda {

void kept_set(const Context& context, const KeptSetCall& call) {
  const FilterPlan plan = plan_filter(call, context.device);
  const KeptSetLayout layout(call.classes, call.entropies);
  const Workspace& space = call.workspace;
  require_room(space, layout);
  const PerRow<TileRecord> records(space, layout.records);
  const DepthSums depths{{space, layout.depth_sums}};
  const TilePass pass = call.entropies ? plan_tile_pass(call, context.device) : TilePass{};
  // Where nothing is cut, one pass gives both the masses and the depths.
  const bool in_one_pass = call.entropies && call.filters == 0 && plan.survey.grid;
  if (in_one_pass) {
    sum_depths(context, pass, call, {}, records, depths);
  } else {
    survey_tiles(context, plan, call, records);
  }
  const KeptRows kept = find_kept_sets(context, plan, call, {records}, {{space, layout.cutoff}},
                                       {space, layout.summary});
  write_kept_sets(context, plan_kept_sets(call, context.device), call, kept);
  if (!in_one_pass) sum_depths(context, pass, call, kept.cutoffs, records, depths);
  if (call.entropies) write_entropies(context, call, kept, depths);
}

void token_logprobs(const Context& context, const TokenLogprobsCall& call) {
  look_up_tokens(context, plan_token_lookups(call), call);
}

}  // namespace jaxfix::cuda
