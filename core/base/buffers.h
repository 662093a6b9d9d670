// Results and scratch memory, as a handler hands them to a back end.
#pragma once

#include "core/base/platform.h"

namespace jaxfix {

// An int32 or int64 result.
struct Indices {
  void* data;
  bool wide;

  JAXFIX_INLINE void store(int64_t at, int64_t index) const {
    if (wide) {
      static_cast<int64_t*>(data)[at] = index;
    } else {
      static_cast<int32_t*>(data)[at] = static_cast<int32_t>(index);
    }
  }

  JAXFIX_INLINE int64_t load(int64_t at) const {
    return wide ? static_cast<const int64_t*>(data)[at] : static_cast<const int32_t*>(data)[at];
  }
};

// Uninitialised device memory, 16-byte aligned in every row. CPU kernels use the heap instead.
struct Workspace {
  uint8_t* data = nullptr;
  int64_t row_bytes = 0;

  template <class T>
  JAXFIX_INLINE T* at(int64_t row, int64_t offset) const {
    return reinterpret_cast<T*>(data + row * row_bytes + offset);
  }
};

// Offsets into a row's share of a workspace, or into shared memory.
//
// A workspace's size does not depend on the GPU, and a shard or a smaller batch never needs more
// for a row than the whole did. Exported programs store the size that they asked for, so a layout
// that has grown since must do without the new part where it does not fit.
struct Layout {
  int64_t bytes = 0;

  template <class T>
  JAXFIX_INLINE int64_t reserve(int64_t count) {
    const int64_t offset = bytes;
    bytes += round_up(count * static_cast<int64_t>(sizeof(T)), 16);
    return offset;
  }
};

}  // namespace jaxfix
