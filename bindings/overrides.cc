#include "bindings/overrides.h"

#include <atomic>
#include <mutex>

namespace jaxfix {
namespace {

struct State {
  Overrides overrides;
  DeviceFields device;
  std::set<std::string> taken, offered;
};

std::atomic<bool> ever_overridden{false};
std::mutex mutex;
State state;

void record(const char* name, bool taken) {
  const std::lock_guard lock(mutex);
  state.offered.insert(name);
  if (taken) state.taken.insert(name);
}

cuda::Device with_fields(cuda::Device device, const DeviceFields& fields) {
  for (const auto& [name, value] : fields) {
    if (name == "multiprocessors") {
      device.multiprocessors = value;
    } else if (name == "resident_threads") {
      device.resident_threads = value;
    } else if (name == "block_shared_bytes") {
      device.block_shared_bytes = value;
    } else if (name == "cluster_blocks") {
      device.cluster_blocks = value;
    } else if (name == "starts_early") {
      device.starts_early = value;
    } else {
      throw std::invalid_argument("a device has no field " + name);
    }
  }
  return device;
}

}  // namespace

void override_plans(Overrides overrides, const DeviceFields& device) {
#ifndef JAXFIX_CUDA
  if (!device.empty()) throw std::invalid_argument("only a GPU's description can be replaced");
#endif
  with_fields({}, device);  // A wrong name fails here, and not in some later call.
  overrides.observer = record;
  const std::lock_guard lock(mutex);
  state = {std::move(overrides), device, {}, {}};
  ever_overridden = true;
}

std::set<std::string> routes_taken() {
  const std::lock_guard lock(mutex);
  return state.taken;
}

std::set<std::string> routes_offered() {
  const std::lock_guard lock(mutex);
  return state.offered;
}

Overrides current_overrides() {
  if (!ever_overridden) return {};
  const std::lock_guard lock(mutex);
  return state.overrides;
}

cuda::Device overridden(cuda::Device device) {
  if (!ever_overridden) return device;
  const std::lock_guard lock(mutex);
  device.overrides = state.overrides;
  return with_fields(std::move(device), state.device);
}

}  // namespace jaxfix
