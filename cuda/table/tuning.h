#pragma once

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

// Measured on an H100. Every GPU takes these values.
struct TableTuning {
  // The loads of a warp's draws are scattered, and queue in its multiprocessor. So a block has one
  // warp until every multiprocessor has a block, and never more than so many threads.
  int most_drawing_threads = 128;
};

inline constexpr TableTuning kTableTuning;

}  // namespace jaxfix::cuda
