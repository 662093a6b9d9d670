#pragma once

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

struct FilterTuning {
  // Room for the candidates of a top-k of a thousand or so, while two blocks still share a
  // multiprocessor and leave it some cache. A larger kept set takes two more passes over its tiles.
  int list_capacity;
  // A cluster grows while each of its warps has more than so many tiles,
  int least_tiles_per_warp;
  // and all its blocks can still start at once, so many to a multiprocessor.
  int blocks_per_multiprocessor;
};

inline constexpr ByDeviceClass<FilterTuning> kFilterTuning = {{{6144, 1, 1}}};

}  // namespace jaxfix::cuda
