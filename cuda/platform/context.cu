#include <map>
#include <mutex>

#include "cuda/platform/launch.cuh"

namespace jaxfix::cuda {
namespace {

// Never launched. It shows what the kernels were compiled for, and how large a cluster can be.
__global__ void probe() {}

Device describe_current_device() {
  cudaFuncAttributes code;
  check(cudaFuncGetAttributes(&code, probe));
  const bool hopper_code = code.ptxVersion >= 90;
  int cluster_blocks = 1;
  if (hopper_code && device_attribute(cudaDevAttrClusterLaunch)) {
    cudaLaunchConfig_t config = {};
    config.gridDim = kMaxClusterBlocks;
    config.blockDim = kMaxBlockThreads;
    // A block that fills a multiprocessor, as the largest of ours do.
    config.dynamicSmemBytes = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    allow_most_shared_bytes(probe);
    check(cudaOccupancyMaxPotentialClusterSize(&cluster_blocks, probe, &config));
    cluster_blocks = 1 << (bit_length(std::clamp(cluster_blocks, 1, kMaxClusterBlocks)) - 1);
  }
  return {device_attribute(cudaDevAttrMultiProcessorCount),
          device_attribute(cudaDevAttrMaxThreadsPerMultiProcessor),
          device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin), cluster_blocks, hopper_code};
}

}  // namespace

Device current_device() {
  static std::mutex mutex;
  static std::map<int, Device> known;
  int ordinal = 0;
  check(cudaGetDevice(&ordinal));
  const std::lock_guard lock(mutex);
  if (!known.count(ordinal)) known.emplace(ordinal, describe_current_device());
  return known.at(ordinal);
}

}  // namespace jaxfix::cuda
