#pragma once

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

// Compiled into the kernels: the most draws that one warp writes, so that a heavy class is shared.
inline constexpr int kSegmentDraws = 4096;

// Measured on an H100. Every GPU takes these values.
struct ResampleTuning {
  // A warp counts a tile, and in a shorter row would have most of its lanes idle.
  int fewest_classes_to_count = 256;
  // Counting visits every class for each result row, which fewer draws do not repay.
  int most_classes_per_counted_draw = 8;
};

inline constexpr ResampleTuning kResampleTuning;

}  // namespace jaxfix::cuda
