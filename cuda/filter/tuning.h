#pragma once

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

// Measured on an H100. Every GPU takes these values.
struct FilterTuning {
  // Room for the candidates of a top-k of several thousand, while two blocks still share a
  // multiprocessor and leave it some cache. A larger kept set takes three more passes over its
  // tiles.
  int list_capacity = 8192;
  // A cluster grows while each of its warps has more than so many tiles.
  int least_tiles_per_warp = 1;
  // The first block of a cluster lists top-k's candidates alone, from up to so many tiles.
  int tiles_for_one_block = 48;
  // Rows with no filter only have their records summed, by a block of up to so many warps.
  int unfiltered_warps = 4;
  // A cluster runs within one graphics processing cluster, which has so many multiprocessors.
  int smallest_gpc = 16;
  int largest_gpc = 18;
  // With more waves of rows than this, two small blocks beat one large even without top-k.
  int waves_that_hide_a_slow_row = 4;
};

inline constexpr FilterTuning kFilterTuning;

}  // namespace jaxfix::cuda
