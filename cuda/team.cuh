// Sums, maxima and scans over a warp, and over a team: a block, or on Hopper a cluster of blocks.
#pragma once

#include "core/lanes.h"
#include "cuda/launch.cuh"

namespace jaxfix {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;
inline constexpr int kMaxClusterBlocks = 8;

__device__ inline int lane_id() { return threadIdx.x % kWarp; }
__device__ inline int warp_id() { return threadIdx.x / kWarp; }
__device__ inline int block_warps() { return blockDim.x / kWarp; }

// A group is `width` neighbouring lanes, a power of two. All 32 lanes must call these.
template <class T>
__device__ __forceinline__ T group_max(T x, int width = kWarp) {
#if __CUDA_ARCH__ >= 800
  if (width == kWarp) {
    if constexpr (sizeof(T) == 4) {
      return __reduce_max_sync(kAllLanes, x);
    } else {
      const uint32_t high = __reduce_max_sync(kAllLanes, uint32_t(x >> 32));
      return T{high} << 32 | __reduce_max_sync(kAllLanes, x >> 32 == high ? uint32_t(x) : 0);
    }
  }
#endif
  for (int step = 1; step < width; step *= 2) x = max(x, __shfl_xor_sync(kAllLanes, x, step));
  return x;
}

// Inclusive.
template <class T>
__device__ __forceinline__ T group_scan(T x, int width = kWarp) {
#pragma unroll
  for (int step = 1; step < kWarp; step *= 2) {
    if (step >= width) break;
    const T earlier = __shfl_up_sync(kAllLanes, x, step, width);
    if ((lane_id() & (width - 1)) >= step) x += earlier;
  }
  return x;
}

// For values below 2^kBits in each lane.
template <int kBits = 64>
__device__ __forceinline__ uint64_t warp_sum(uint64_t x) {
#if __CUDA_ARCH__ >= 800
  constexpr int kPart = 27;  // 32 of these fit in a word.
  uint64_t sum = 0;
#pragma unroll
  for (int low = 0; low < kBits; low += kPart) {
    sum += uint64_t{__reduce_add_sync(kAllLanes, uint32_t(x >> low) & ((1u << kPart) - 1))} << low;
  }
  return sum;
#else
  return __shfl_sync(kAllLanes, group_scan(x), kWarp - 1);
#endif
}

// Clusters need Hopper, and code compiled for it. Without them a team is one block, with the same
// results.
template <class... Parameters>
int max_team_blocks(void (*kernel)(Parameters...)) {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, kernel));
  const bool clusters = attributes.ptxVersion >= 90 && device_attribute(cudaDevAttrClusterLaunch);
  return clusters ? kMaxClusterBlocks : 1;
}

// Every thread of the team must construct it, and then make the same calls in the same order.
template <int kMaxBlocks = 1>
class Team {
 public:
  __device__ Team() {
    __shared__ uint64_t slots[2 * kSlots];
    slots_ = slots;
    if (blocks() > 1) sync();  // A block's memory may be written only once it has started.
  }

#if __CUDA_ARCH__ >= 900
  __device__ static int blocks() { return kMaxBlocks > 1 ? __clusterSizeInBlocks() : 1; }
  __device__ static int block() { return kMaxBlocks > 1 ? __clusterRelativeBlockRank() : 0; }

  // Where another block of the team keeps this shared variable.
  template <class T>
  __device__ static T* in_block(T* shared, int other) {
    return blocks() > 1 ? static_cast<T*>(__cluster_map_shared_rank(shared, other)) : shared;
  }

  __device__ static void sync() {
    if (blocks() == 1) return __syncthreads();
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
  }
#else
  __device__ static int blocks() { return 1; }
  __device__ static int block() { return 0; }
  template <class T>
  __device__ static T* in_block(T* shared, int) {
    return shared;
  }
  __device__ static void sync() { __syncthreads(); }
#endif

  __device__ static int warps() { return blocks() * block_warps(); }
  __device__ static int warp() { return block() * block_warps() + warp_id(); }
  __device__ static int64_t id() { return blockIdx.x / blocks(); }

  // Takes one value from each warp and shows all of them, until the exchange after next. It syncs.
  __device__ const uint64_t* exchange(uint64_t of_warp) {
    uint64_t* slots = slots_ + (parity_ ^= kSlots);
    if (lane_id() < blocks()) in_block(slots, lane_id())[warp()] = of_warp;
    sync();
    return slots;
  }

  __device__ uint64_t maximum(uint64_t x) {
    const uint64_t* all = exchange(group_max(x));
    uint64_t top = 0;
    for (int i = lane_id(); i < warps(); i += kWarp) top = max(top, all[i]);
    return group_max(top);
  }

  __device__ uint64_t sum(uint64_t x) { return sum_of_first(exchange(warp_sum(x)), warps()); }

  // Calls store(i, the sum of load(0) to load(i - 1), load(i)) for i < count, and returns the sum
  // of all. `store` may overwrite what `load(i)` read. It does not sync afterwards.
  template <class Load, class Store>
  __device__ __forceinline__ uint64_t scan(uint32_t count, Load load, Store store) {
    const uint32_t length = ((count + kWarp - 1) / kWarp + warps() - 1) / warps() * kWarp;
    const uint32_t begin = warp() * length, end = min(count, begin + length);
    using Value = decltype(load(0));
    uint64_t own = 0;
#pragma unroll 4
    for (uint32_t i = begin + lane_id(); i < end; i += kWarp) own += load(i);
    const uint64_t* all = exchange(warp_sum(own));
    Value before = sum_of_first(all, warp());
    for (uint32_t first = begin; first < end; first += kWarp) {
      const uint32_t i = first + lane_id();
      const Value value = length == kWarp ? own : i < end ? load(i) : 0;
      const Value through = before + group_scan(value);
      if (i < end) store(i, through - value, value);
      before = __shfl_sync(kAllLanes, through, kWarp - 1);
    }
    return sum_of_first(all, warps());
  }

 private:
  static constexpr int kSlots = kMaxBlocks * kWarp;

  __device__ static uint64_t sum_of_first(const uint64_t* all, int count) {
    uint64_t sum = 0;
    for (int i = lane_id(); i < count; i += kWarp) sum += all[i];
    return warp_sum(sum);
  }

  uint64_t* slots_;
  int parity_ = 0;
};

using Cluster = Team<kMaxClusterBlocks>;

// One team for each of `rows` scans of `length` items.
template <class... Parameters>
Grid scan_grid(void (*kernel)(Parameters...), int64_t rows, int64_t length) {
  const int threads = static_cast<int>(std::min<int64_t>(round_up(length, kWarp), 1024));
  const int blocks = length > 4096 && rows < 64 ? max_team_blocks(kernel) : 1;
  return {rows * blocks, threads, 0, blocks};
}

}  // namespace jaxfix
