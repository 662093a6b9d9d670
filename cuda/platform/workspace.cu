#include "cuda/platform/workspace.cuh"

namespace jaxfix::cuda {
namespace {

__global__ void clear_rows(Workspace workspace, int64_t rows, int64_t words) {
  for_each_item(rows, words, [&](int64_t row, int64_t i) { workspace.at<uint4>(row, 0)[i] = {}; });
}

}  // namespace

void clear(const Context& context, const Grid& grid, const Workspace& workspace, int64_t rows,
           int64_t bytes) {
  launch(context, clear_rows, grid, workspace, rows, bytes / 16);
}

}  // namespace jaxfix::cuda
