// Sums, maxima and scans over a warp.
//
// CUB does the scan of a whole warp. It has no groups whose width is known only at run time, and
// its 64-bit reductions take ten shuffles and answer only the first lane, where ours take two or
// three `redux` instructions and answer all.
#pragma once

#include <cub/warp/warp_scan.cuh>

#include "core/base/lanes.h"
#include "cuda/platform/launch.cuh"

namespace jaxfix::cuda {

inline constexpr unsigned kAllLanes = 0xffffffff;

__device__ inline int lane_id() { return threadIdx.x % kWarp; }
__device__ inline int warp_id() { return threadIdx.x / kWarp; }
__device__ inline int block_warps() { return blockDim.x / kWarp; }

// Here a thread group is `width` neighbouring lanes, a power of two. All 32 lanes must call these.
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

// Scans are inclusive.
template <class T>
__device__ __forceinline__ T group_scan(T x) {
  typename cub::WarpScan<T>::TempStorage none;  // A whole warp scans by shuffles.
  cub::WarpScan<T>(none).InclusiveSum(x, x);
  return x;
}

template <class T>
__device__ __forceinline__ T group_scan(T x, int width) {
#pragma unroll
  for (int step = 1; step < kWarp; step *= 2) {
    if (step >= width) break;
    const T earlier = __shfl_up_sync(kAllLanes, x, step, width);
    if ((lane_id() & (width - 1)) >= step) x += earlier;
  }
  return x;
}

// For values below 2^kBits in each lane. With 32, the sum too must be.
template <int kBits = 64>
__device__ __forceinline__ uint64_t warp_sum(uint64_t x) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kBits == 32) return __reduce_add_sync(kAllLanes, uint32_t(x));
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

}  // namespace jaxfix::cuda
