#pragma once

#include "core/base/buffers.h"

namespace jaxfix::cuda {

// One part of every row's share of a workspace.
template <class T>
struct PerRow {
  uint8_t* first = nullptr;
  int64_t row_bytes = 0;

  PerRow() = default;
  PerRow(const Workspace& workspace, int64_t offset)
      : first(workspace.data + offset), row_bytes(workspace.row_bytes) {}

  JAXFIX_INLINE explicit operator bool() const { return first != nullptr; }
  JAXFIX_INLINE T* of(int64_t row) const { return reinterpret_cast<T*>(first + row * row_bytes); }
};

}  // namespace jaxfix::cuda
