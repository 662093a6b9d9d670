// Broadcasting without copies: which row of an operand a row of the result reads.
#pragma once

#include "core/base/platform.h"

namespace jaxfix {

// A group is a stretch of neighbouring axes along which the operand is not broadcast.
struct RowMap {
  static constexpr int kMaxGroups = 6;

  struct Group {
    int64_t inner;   // Result rows per step along the group.
    int64_t size;    // Steps in the group.
    int64_t stride;  // Operand rows per step.
  };

  bool identity = true;
  int group_count = 0;
  Group groups[kMaxGroups] = {};  // Innermost first.

  JAXFIX_INLINE bool is_constant() const { return group_count == 0; }

  JAXFIX_INLINE int64_t operator()(int64_t row) const {
    if (JAXFIX_RARELY(!identity && !is_constant())) return across_groups(row);
    return identity ? row : 0;
  }

  // Out of line: short GPU kernels spend most of their time fetching instructions.
  JAXFIX_COLD int64_t across_groups(int64_t row) const {
    int64_t mapped = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int i = 0; i < group_count; ++i) {
      const uint64_t steps = uint64_t(row) / groups[i].inner;
      mapped +=
          (steps < uint64_t(groups[i].size) ? steps : steps % groups[i].size) * groups[i].stride;
    }
    return mapped;
  }

  // Aligned stretches of this many result rows read either one operand row, if `repeats()`, or
  // consecutive ones. Undefined for a constant map.
  JAXFIX_INLINE int64_t stretch() const { return repeats() ? groups[0].inner : groups[0].size; }
  JAXFIX_INLINE bool repeats() const { return groups[0].inner > 1; }

  // For a result with a further last axis of `size`, along which the operand is broadcast.
  RowMap repeated(int64_t size) const {
    RowMap map = *this;
    map.identity = identity && size == 1;
    for (int i = 0; i < group_count; ++i) map.groups[i].inner *= size;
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
