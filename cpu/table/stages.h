#pragma once

#include "core/table/calls.h"
#include "cpu/platform/context.h"

namespace jaxfix::cpu {

// Writes the last value given for each class. The row's sums are then out of date.
void write_updates(const TableSetCall& call, int64_t row);

// Writes the records and run ends of all of a row's tiles, or of those with a class in `updated`.
void sum_tiles(const Context& context, const TableResult& table, int64_t row,
               const ClassList* updated = nullptr);

// Writes a row's tile ends and scale, from its records.
void scan_table(const TableResult& table, int64_t row);

// These write results [begin, end), numbered through all the rows.
void draw_from_table(const TableSampleCall& call, int64_t begin, int64_t end);
void write_probabilities(const TableProbabilityCall& call, int64_t begin, int64_t end);

}  // namespace jaxfix::cpu
