#pragma once

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

struct CountsTuning {
  // Small trees share a block up to so many leaves, so that their tops fill its warps, once each
  // multiprocessor has `few_blocks`.
  int block_leaves;
  int few_blocks;
  // Where blocks are many, each has at most so many threads: most would idle near the roots.
  int threads_of_many_blocks;
};

inline constexpr ByDeviceClass<CountsTuning> kCountsTuning = {{{
    /*block_leaves=*/1024,
    /*few_blocks=*/2,
    /*threads_of_many_blocks=*/128,
}}};

}  // namespace jaxfix::cuda
