// What is asked of a table.
#pragma once

#include "core/table/format.h"

namespace jaxfix {

struct TableSampleCall : TableRows, Draws {};

struct TableProbabilityCall : TableRows {
  ClassList list;
  float* out;
};

// The weights and sums are changed where they lie. Of repeated indices, the last wins.
struct TableSetCall : TableResult {
  void* new_weights;  // The same memory as `weights`.
  ClassList list;
  Operand values;  // In the weights' dtype, one for each index.
  Workspace workspace;
};

// One of a table's arrays, to be brought to where it will be updated.
struct TableCopyCall {
  const void* from;
  void* to;
  size_t bytes;
};

// A GPU compares up to so many of a row's indices with each other. More go through a hash table.
inline constexpr int kMostComparedUpdates = 1024;

struct SetLayout : Layout {
  int64_t slots;

  explicit SetLayout(int64_t updates) : slots(updates > kMostComparedUpdates ? 2 * updates : 0) {
    reserve<uint64_t>(slots);
  }
};

}  // namespace jaxfix
