#pragma once

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

struct TableTuning {
  // The loads of a warp's draws are scattered, and queue in its multiprocessor. So a block has one
  // warp until every multiprocessor has a block, and never more than so many threads.
  int most_drawing_threads;
};

inline constexpr ByDeviceClass<TableTuning> kTableTuning = {{{/*most_drawing_threads=*/128}}};

}  // namespace jaxfix::cuda
