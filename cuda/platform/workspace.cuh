#pragma once

#include "core/base/buffers.h"
#include "cuda/platform/launch.cuh"

namespace jaxfix::cuda {

inline void require_room(const Workspace& workspace, const Layout& layout) {
  if (workspace.row_bytes < layout.bytes) throw std::invalid_argument("workspace is too small");
}

// Zeroes the first `bytes` of every row, under a clear_grid.
void clear(const Context& context, const Grid& grid, const Workspace& workspace, int64_t rows,
           int64_t bytes);

}  // namespace jaxfix::cuda
