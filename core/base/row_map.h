// Broadcasting without copies: which row of an operand a row of the result reads.
#pragma once

#include "core/base/platform.h"

namespace jaxfix {

// A run is a stretch of neighbouring axes along which the operand is not broadcast.
struct RowMap {
  static constexpr int kMaxRuns = 6;

  struct Run {
    int64_t inner;   // Result rows per step along the run.
    int64_t size;    // Steps in the run.
    int64_t stride;  // Operand rows per step.
  };

  bool identity = true;
  int run_count = 0;
  Run runs[kMaxRuns] = {};  // Innermost first.

  JAXFIX_INLINE bool is_constant() const { return run_count == 0; }

  JAXFIX_INLINE int64_t operator()(int64_t row) const {
    if (JAXFIX_RARELY(!identity && !is_constant())) return across_runs(row);
    return identity ? row : 0;
  }

  // Out of line: short GPU kernels spend most of their time fetching instructions.
  JAXFIX_COLD int64_t across_runs(int64_t row) const {
    int64_t mapped = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int i = 0; i < run_count; ++i) {
      const uint64_t steps = uint64_t(row) / runs[i].inner;
      mapped += (steps < uint64_t(runs[i].size) ? steps : steps % runs[i].size) * runs[i].stride;
    }
    return mapped;
  }

  // Aligned stretches of this many result rows read either one operand row, if `repeats()`, or
  // consecutive ones. Undefined for a constant map.
  JAXFIX_INLINE int64_t stretch() const { return repeats() ? runs[0].inner : runs[0].size; }
  JAXFIX_INLINE bool repeats() const { return runs[0].inner > 1; }

  // For a result with a further last axis of `size`, along which the operand is broadcast.
  RowMap repeated(int64_t size) const {
    RowMap map = *this;
    map.identity = identity && size == 1;
    for (int i = 0; i < run_count; ++i) map.runs[i].inner *= size;
    return map;
  }
};

// An operand with the map that places its rows under the result's.
struct Operand {
  const void* data = nullptr;
  RowMap rows;

  template <class T>
  JAXFIX_INLINE const T* as() const {
    return static_cast<const T*>(data);
  }
};

}  // namespace jaxfix
