#pragma once

#include "core/ops/sample_gumbel.h"
#include "cuda/rows/plan.h"

namespace jaxfix::cuda {

inline constexpr int kMostGumbelThreads = 512;

// A block for each result row or, while multiprocessors would be idle, a cluster.
inline Grid plan_gumbel_max(const SampleCall& call, const Device& device) {
  const int64_t rows = call.distributions * call.sharers, tiles = tiles_of(call);
  const int threads = std::min<int64_t>(tiles * kWarp, kMostGumbelThreads);
  int blocks = 1;
  while (blocks < device.cluster_blocks && tiles * kWarp > blocks * threads &&
         2 * blocks * rows <= device.multiprocessors) {
    blocks *= 2;
  }
  return {rows * blocks, threads, 0, blocks, device.starts_early};
}

}  // namespace jaxfix::cuda
