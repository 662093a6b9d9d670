// A hook for tests and benchmarks: overrules the plans of every later call in this module.
#pragma once

#include <map>

#include "core/base/routes.h"
#include "cuda/platform/device.h"

namespace jaxfix {

// Values for fields of cuda::Device, by name.
using DeviceFields = std::map<std::string, int>;

// Replaces the last override, and starts a new record of routes.
void override_plans(Overrides overrides, const DeviceFields& device);

// Since the last override: the routes that plans took, and all that they chose among.
std::set<std::string> routes_taken();
std::set<std::string> routes_offered();

// Until the first override, these cost one atomic load.
Overrides current_overrides();
cuda::Device overridden(cuda::Device device);

}  // namespace jaxfix
