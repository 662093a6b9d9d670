// The stages that find each row's kept set. None takes a key.
#pragma once

#include "cuda/filter/plan.h"
#include "cuda/rows/stages.h"

namespace jaxfix::cuda {

// Each tile's top, and with it either its mass or, in a row with top-k, its TileBounds.
struct TileSurvey {
  PerRow<TileRecord> records;
};

// The one pass over all the logits. It does nothing for short rows.
TileSurvey survey_tiles(const Context& context, const FilterPlan& plan, const FilteredRows& rows,
                        PerRow<TileRecord> records);

// Each row's floor. A long row also has the masses and the summary of what it keeps.
struct KeptRows {
  Floors floors;
  TileMasses masses;
  PerRow<RowSummary> summaries;
};

// The masses replace the survey.
KeptRows find_kept_sets(const Context& context, const FilterPlan& plan, const FilteredRows& rows,
                        const TileSurvey& survey, PerRow<double> floors,
                        PerRow<RowSummary> summaries);

}  // namespace jaxfix::cuda
