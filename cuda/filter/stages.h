// The stages that find each row's kept set. None takes a key.
#pragma once

#include "core/ops/top_logprobs.h"
#include "cuda/filter/plan.h"
#include "cuda/rows/stages.h"

namespace jaxfix::cuda {

// Each tile's top, and with it what survey.cuh says.
struct TileSurvey {
  PerRow<TileRecord> records;
};

// Each row's first `count` classes, in order.
struct Ranking {
  Indices classes;
  int64_t count;
};

// The one pass over all the logits. It does nothing for short rows.
TileSurvey survey_tiles(const Context& context, const FilterPlan& plan, const FilteredRows& rows,
                        PerRow<TileRecord> records, const WordsToMake& words = {});

// The masses replace the survey. Short rows may go without `summaries`, and then get only cutoffs.
KeptRows find_kept_sets(const Context& context, const FilterPlan& plan, const FilteredRows& rows,
                        const TileSurvey& survey, Cutoffs cutoffs, PerRow<RowSummary> summaries,
                        const Ranking& ranking = {});

// Both stages, in a workspace of KeptLayouts.
KeptRows filter_rows(const Context& context, const FilterPlan& plan, const FilteredRows& rows,
                     const Workspace& workspace);

// Writes each row's first classes in order, and the faults. Their log-probabilities hold only
// where the call has no filters.
Ranking rank_top_classes(const Context& context, const FilterPlan& plan,
                         const TopLogprobsCall& call, const TileSurvey& survey);

void filter_short_rows(const Context& context, const FilterPlan& plan, const FilteredRows& rows,
                       const KeptRows& out);

}  // namespace jaxfix::cuda
