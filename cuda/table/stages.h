#pragma once

#include "cuda/platform/context.h"
#include "cuda/table/plan.h"

namespace jaxfix::cuda {

// Writes the last value given for each class. The sums are then out of date.
void write_updates(const Context& context, const SetPlan& plan, const TableSetCall& call);

// Writes the records and run ends of all tiles, or of those with a class in `updated`.
void sum_tiles(const Context& context, const SumsPlan& plan, const TableResult& table,
               const ClassList& updated);

// Writes the tile ends and the scale of each row, from its records.
void scan_table(const Context& context, const SumsPlan& plan, const TableResult& table);

void draw_from_table(const Context& context, const Grid& grid, const TableSampleCall& call);
void write_probabilities(const Context& context, const Grid& grid,
                         const TableProbabilityCall& call);

}  // namespace jaxfix::cuda
