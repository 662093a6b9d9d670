// Checked kernel launches. Nothing here allocates or waits, so all of it can be captured in a
// CUDA graph.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>

#include "core/base/platform.h"
#include "cuda/platform/context.h"
#include "cuda/platform/grid.h"

namespace jaxfix::cuda {

// The threads that a multiprocessor holds on every chip that runs this code. An A100 holds 2048,
// but the A10, L4 and GeForce cards run its code too. Other chips get the least that any holds.
#if __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
inline constexpr int kResidentThreads = 2048;
#elif __CUDA_ARCH__ == 800
inline constexpr int kResidentThreads = 1536;
#else
inline constexpr int kResidentThreads = 1024;
#endif

// Every launch of a kernel has the same limit, so that threads cannot lower each other's. It is
// set once for each GPU, as that takes longer than a launch. The native tests wrap its C name.
extern "C" void jaxfix_allow_shared_bytes(const void* kernel, int block_shared_bytes);

// Does nothing for a stage that the plan left out.
template <class... Parameters, class... Arguments>
void launch(const Context& context, void (*kernel)(Parameters...), const Grid& grid,
            const Arguments&... arguments) {
  if (!grid) return;
  if (grid.blocks > INT32_MAX) throw std::invalid_argument("too many rows for one call on a GPU");
  constexpr int64_t kSharedBytesWithoutAsking = 32 << 10;
  if (grid.shared_bytes > kSharedBytesWithoutAsking) {
    jaxfix_allow_shared_bytes(reinterpret_cast<const void*>(kernel),
                              context.device.block_shared_bytes);
  }
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config = {};
  config.gridDim = static_cast<unsigned>(grid.blocks);
  config.blockDim = grid.threads;
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = context.stream;
  config.attrs = attributes;
  if (grid.cluster_blocks > 1) {
    cudaLaunchAttribute& cluster = attributes[config.numAttrs++];
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {static_cast<unsigned>(grid.cluster_blocks), 1, 1};
  }
  if (grid.starts_early) {
    cudaLaunchAttribute& early = attributes[config.numAttrs++];
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
  }
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// Lets the next launch, if it `starts_early`, start once every block of this one has got here.
__device__ inline void release_next_launch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Returns once the launch ahead has ended, and all that it wrote can be read.
__device__ inline void await_earlier_launch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ inline int64_t grid_thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

inline __device__ __noinline__ int64_t quotient(uint64_t a, uint64_t b) { return a / b; }

// Calls body(row, i) with this thread's item, of `rows` rows of `length`, under an item_grid.
template <class Body>
__device__ __forceinline__ void for_each_item(int64_t rows, int64_t length, Body body) {
  const int64_t item = grid_thread(), row = rows == 1 ? 0 : quotient(item, length);
  if (item < rows * length) body(row, item - row * length);
}

// Starts fetching the line at `address`, for a load that comes later.
__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

template <class T>
__device__ T* dynamic_shared() {
  extern __shared__ uint4 shared_words[];
  return reinterpret_cast<T*>(shared_words);
}

template <class T>
__device__ T* shared_at(int offset) {
  return reinterpret_cast<T*>(dynamic_shared<uint8_t>() + offset);
}

}  // namespace jaxfix::cuda
