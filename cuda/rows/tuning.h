#pragma once

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

// Measured on an H100. Every GPU takes these values.
struct RowsTuning {
  // Tiles that a warp takes in turn, at most. More spread its set-up, which weighs more where a
  // tile has fewer bytes; fewer even out the end of the pass.
  int turns_of_wide_values = 2;
  int turns_of_16_bit_values = 4;
  // A warp takes one more turn for so many tiles on each multiprocessor, so that a small input is
  // still spread over the GPU.
  int tiles_for_each_turn = 24;
};

inline constexpr RowsTuning kRowsTuning;

}  // namespace jaxfix::cuda
