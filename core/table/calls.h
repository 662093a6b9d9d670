// What is asked of a table.
#pragma once

#include "core/sampling/resample.h"
#include "core/table/format.h"

namespace jaxfix {

// The draws of multinomial with replacement, or of resample.
struct TableSampleCall : TableRows, Draws {
  Method method = Method::kIndependent;
  // Faults for each row: one, or one for each draw. Only its own draw can find a run to be stale.
  int64_t reports = 1;

  JAXFIX_INLINE void store(int64_t row, int64_t draw, uint32_t index, Fault fault) const {
    out.store(row * draws + draw, fault == Fault::kNone ? int64_t{index} : -1);
    if (draw < reports) faults[row * reports + draw] = fault;
  }
};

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

// A GPU compares up to so many of a row's indices with each other. More go through a hash table.
inline constexpr int kMostComparedUpdates = 1024;

struct SetLayout : Layout {
  int64_t slots;

  explicit SetLayout(int64_t updates) : slots(updates > kMostComparedUpdates ? 2 * updates : 0) {
    reserve<uint64_t>(slots);
  }
};

}  // namespace jaxfix
