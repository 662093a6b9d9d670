#pragma once

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

// Measured on an H100. Every GPU takes these values.
struct CountsTuning {
  // Small trees share a block up to so many leaves, so that their tops fill its warps, once each
  // multiprocessor has `few_blocks`.
  int block_leaves = 1024;
  int few_blocks = 2;
  // Where blocks are many, each has at most so many threads: most would idle near the roots.
  int threads_of_many_blocks = 128;
};

inline constexpr CountsTuning kCountsTuning;

}  // namespace jaxfix::cuda
