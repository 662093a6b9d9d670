#pragma once

#include <cuda_runtime_api.h>

namespace jaxfix {

struct Context {
  cudaStream_t stream;
};

}  // namespace jaxfix
