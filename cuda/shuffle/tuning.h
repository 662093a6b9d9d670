#pragma once

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

// Measured on an H100. Every GPU takes these values.
struct ShuffleTuning {
  // Short rows share a block up to so many elements, and short prefixes up to so many draws.
  // Smaller blocks would leave a multiprocessor with few threads.
  int block_elements = 1024;
  int block_draws = 256;
  // A block takes its steps in rounds. More rounds do less work, as the early ones walk lists that
  // are still short, but one finishes sooner unless each multiprocessor has more than so many
  // blocks.
  int few_blocks = 2;
  int rounds_for_many_blocks = 2;
  // Shared memory has room for a leaf so many standard deviations above the mean. One thread
  // shuffles any larger one, which at 8 is about one in 10^15.
  int leaf_deviations = 8;
};

inline constexpr ShuffleTuning kShuffleTuning;

}  // namespace jaxfix::cuda
