#include "tests/native/launches.h"

#include <cuda_runtime_api.h>
#include <cxxabi.h>

#include <map>
#include <regex>

namespace jaxfix::testing {
namespace {

struct Rehearsal {
  bool ask_gpu;
  std::vector<Launch> launches;
};

Rehearsal* rehearsal = nullptr;

// Kernels are registered before main starts.
std::map<const void*, std::string>& kernel_names() {
  static std::map<const void*, std::string> names;
  return names;
}

// Without namespaces and parameters.
std::string short_name(const char* mangled) {
  char* text = abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr);
  const std::string name = text ? text : mangled;
  std::free(text);
  static const std::regex noise(R"(^void |\w+::|\(anonymous namespace\)::)");
  const std::string plain = std::regex_replace(name, noise, "");
  int depth = 0;
  for (size_t i = 0; i < plain.size(); ++i) {
    depth += (plain[i] == '<') - (plain[i] == '>');
    if (depth == 0 && plain[i] == '(') return plain.substr(0, i);
  }
  return plain;
}

}  // namespace

std::vector<Launch> rehearse(bool ask_gpu, const std::function<void()>& call) {
  struct Scope : Rehearsal {
    ~Scope() { rehearsal = nullptr; }
  } scope{{ask_gpu, {}}};
  rehearsal = &scope;
  call();
  return scope.launches;
}

std::set<std::string> compiled_kernels() {
  std::set<std::string> names;
  for (const auto& [kernel, name] : kernel_names()) names.insert(name);
  names.erase("probe");         // It exists only to be asked about.
  names.erase("find_nonzero");  // Its caller waits for it, so the Python tests run it.
  return names;
}

// The CMakeLists.txt here names each of these to the linker.
extern "C" {

void __real___cudaRegisterFunction(void**, const char*, char*, const char*, int, void*, void*,
                                   void*, void*, int*);
decltype(cudaLaunchKernelExC) __real_cudaLaunchKernelExC;
void __real_jaxfix_allow_shared_bytes(const void*, int);

void __wrap___cudaRegisterFunction(void** module, const char* kernel, char* code, const char* name,
                                   int limit, void* a, void* b, void* c, void* d, int* warp) {
  kernel_names()[kernel] = short_name(name);
  __real___cudaRegisterFunction(module, kernel, code, name, limit, a, b, c, d, warp);
}

cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel,
                                       void** arguments) {
  if (!rehearsal) return __real_cudaLaunchKernelExC(config, kernel, arguments);
  cuda::Grid grid{config->gridDim.x, static_cast<int>(config->blockDim.x),
                  static_cast<int64_t>(config->dynamicSmemBytes)};
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    const cudaLaunchAttribute& attribute = config->attrs[i];
    if (attribute.id == cudaLaunchAttributeClusterDimension) {
      grid.cluster_blocks = attribute.val.clusterDim.x;
    }
    grid.starts_early |= attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization;
  }
  cudaFuncAttributes code = {};
  const cudaError_t status =
      rehearsal->ask_gpu ? cudaFuncGetAttributes(&code, kernel) : cudaSuccess;
  grid.shared_bytes += code.sharedSizeBytes;
  rehearsal->launches.push_back({kernel_names().at(kernel), grid});
  return status;
}

void __wrap_jaxfix_allow_shared_bytes(const void* kernel, int bytes) {
  if (!rehearsal) __real_jaxfix_allow_shared_bytes(kernel, bytes);
}

}  // extern "C"

}  // namespace jaxfix::testing
