// One launch of a plan.
#pragma once

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

// With no blocks, it stands for a stage that the plan leaves out.
struct Grid {
  int64_t blocks = 0;
  int threads = 0;
  int64_t shared_bytes = 0;
  int cluster_blocks = 1;
  // May start before the launch ahead of it ends. The kernel must then call await_earlier_launch.
  bool starts_early = false;

  explicit operator bool() const { return blocks > 0; }
};

// A thread for each of `length` items in each row: see for_each_item.
inline Grid item_grid(int64_t rows, int64_t length, int threads = 256) {
  return {ceil_div(rows * length, threads), threads};
}

// For a kernel that calls await_earlier_launch.
inline Grid started_early(Grid grid, const Device& device) {
  grid.starts_early = device.starts_early;
  return grid;
}

// Zeroes the first `bytes` of each row's workspace, a multiple of 16: see clear.
inline Grid clear_grid(int64_t rows, int64_t bytes) { return item_grid(rows, bytes / 16); }

// A block for each row or, where rows are few and want more `threads` than it has, a cluster.
inline Grid scan_grid(const Device& device, int64_t rows, int64_t threads) {
  const bool idle_multiprocessors = 2 * rows < device.multiprocessors;
  const int blocks = threads > kMaxBlockThreads && idle_multiprocessors ? device.cluster_blocks : 1;
  const int64_t in_block = round_up(ceil_div(threads, blocks), kWarp);
  return {rows * blocks, static_cast<int>(std::min<int64_t>(in_block, kMaxBlockThreads)), 0,
          blocks};
}

}  // namespace jaxfix::cuda
