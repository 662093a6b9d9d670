#pragma once

#include "core/base/buffers.h"
#include "cuda/platform/launch.cuh"

namespace jaxfix::cuda {

inline void require_room(const Workspace& workspace, const Layout& layout) {
  if (workspace.row_bytes < layout.bytes) throw std::invalid_argument("workspace is too small");
}

static __global__ void clear_rows(Workspace workspace, int64_t rows, int64_t words) {
  for_each_item(rows, words, [&](int64_t row, int64_t i) { workspace.at<uint4>(row, 0)[i] = {}; });
}

// Zeroes the first `bytes` of every row.
inline void clear(const Context& context, const Workspace& workspace, int64_t rows, int64_t bytes) {
  launch(context, clear_rows, item_grid(rows, bytes / 16), workspace, rows, bytes / 16);
}

}  // namespace jaxfix::cuda
