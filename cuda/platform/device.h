// All that a plan may know of a GPU. Like every plan, this is plain C++ and needs no CUDA.
#pragma once

#include "core/base/platform.h"
#include "core/base/routes.h"

namespace jaxfix::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kMaxBlockThreads = 1024;
inline constexpr int kMaxClusterBlocks = 8;

struct Device {
  int multiprocessors;
  int resident_threads;         // In a multiprocessor.
  int block_shared_bytes;       // Static and dynamic together.
  int cluster_blocks;           // 1 without clusters, or without code compiled for them.
  bool starts_early;            // Has programmatic dependent launch, and code compiled for it.
  bool little_float64 = false;  // 1/32 or 1/64 of the float32 rate, where others have half.
  Overrides overrides = {};

  // What a block may ask for, beside a few variables.
  int64_t most_shared_bytes() const { return block_shared_bytes - 6144; }
};

}  // namespace jaxfix::cuda
