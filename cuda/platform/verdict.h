#pragma once

#include "cuda/platform/context.h"

namespace jaxfix::cuda {

// Whether any of these bytes on the device is not 0, once the stream has written them. It waits.
bool any_nonzero(cudaStream_t stream, const void* data, int64_t bytes);

}  // namespace jaxfix::cuda
