#pragma once

#include <cuda_runtime_api.h>

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

struct Context {
  cudaStream_t stream;
  Device device;
};

// Describes the calling thread's GPU.
Device current_device();

inline void check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
  }
}

}  // namespace jaxfix::cuda
