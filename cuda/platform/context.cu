#include <map>
#include <mutex>

#include "cuda/platform/launch.cuh"

namespace jaxfix::cuda {
namespace {

// Never launched. It shows what the kernels were compiled for, and how large a cluster can be.
__global__ void probe() {}

std::string version_name(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

// For the first calls, which fail if this build does not suit the driver or the GPU.
void check_support(cudaError_t status) {
  if (status == cudaErrorNoKernelImageForDevice) {
    throw std::runtime_error(
        "This build has no kernels for this GPU. If its compute capability is 7.0 or more, install "
        "jaxfix from source on this machine, with JAXFIX_CUDA=ON and without CUDAARCHS.");
  }
  if (status == cudaErrorInsufficientDriver || status == cudaErrorUnsupportedPtxVersion ||
      status == cudaErrorCallRequiresNewerDriver) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    const std::string built = version_name(CUDART_VERSION);
    throw std::runtime_error(
        "The NVIDIA driver supports CUDA " + version_name(driver) +
        ", which is too old for this build, made with CUDA " + built +
        ". Update the driver to one for CUDA " + built +
        ". Or, with driver 525 or later, install jaxfix from source on this machine, with "
        "JAXFIX_CUDA=ON and with CUDACXX naming nvcc 12.8.");
  }
  check(status);
}

Device describe(int ordinal) {
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, name, ordinal));
    return value;
  };
  const int block_shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  cudaFuncAttributes code;
  check_support(cudaFuncGetAttributes(&code, probe));
  const bool hopper_code = code.ptxVersion >= 90;
  int cluster_blocks = 1;
  if (hopper_code && attribute(cudaDevAttrClusterLaunch)) {
    cudaLaunchConfig_t config = {};
    config.gridDim = kMaxClusterBlocks;
    config.blockDim = kMaxBlockThreads;
    // A block that fills a multiprocessor, as the largest of ours do.
    config.dynamicSmemBytes = block_shared_bytes;
    jaxfix_allow_shared_bytes(reinterpret_cast<const void*>(probe), block_shared_bytes);
    check(cudaOccupancyMaxPotentialClusterSize(&cluster_blocks, probe, &config));
    cluster_blocks = 1 << (bit_length(std::clamp(cluster_blocks, 1, kMaxClusterBlocks)) - 1);
  }
  const bool little_float64 = attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio) > 4;
  return {attribute(cudaDevAttrMultiProcessorCount),
          attribute(cudaDevAttrMaxThreadsPerMultiProcessor),
          block_shared_bytes,
          cluster_blocks,
          hopper_code,
          little_float64};
}

}  // namespace

void jaxfix_allow_shared_bytes(const void* kernel, int block_shared_bytes) {
  static std::mutex mutex;
  static std::map<std::pair<const void*, int>, int> allowed;
  int ordinal = 0;
  check(cudaGetDevice(&ordinal));
  const std::lock_guard lock(mutex);
  int& bytes = allowed[{kernel, ordinal}];
  if (bytes == block_shared_bytes) return;
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, kernel));
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             block_shared_bytes - static_cast<int>(attributes.sharedSizeBytes)));
  bytes = block_shared_bytes;
}

Device current_device() {
  static std::mutex mutex;
  static std::map<int, Device> known;
  int ordinal = 0;
  check_support(cudaGetDevice(&ordinal));
  const std::lock_guard lock(mutex);
  if (!known.count(ordinal)) known.emplace(ordinal, describe(ordinal));
  return known.at(ordinal);
}

}  // namespace jaxfix::cuda
