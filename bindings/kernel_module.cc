// The Python module of one back end. It returns capsules, and has a hook for tests.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/overrides.h"
#include "bindings/registry.h"

namespace nb = nanobind;

// NB_MODULE pastes its argument, so the name must be expanded first.
#define JAXFIX_DEFINE_MODULE(name, module) NB_MODULE(name, module)

JAXFIX_DEFINE_MODULE(JAXFIX_MODULE, module) {
  using namespace jaxfix;
  using Names = std::vector<std::string>;
  module.def("handlers", [] {
    nb::dict capsules;
    for (const auto& [name, handler] : handlers()) capsules[name.c_str()] = nb::capsule(handler);
    return capsules;
  });
  module.def(
      "override_plans",
      [](const Names& forced, const Names& forbidden, const std::optional<DeviceFields>& device) {
        override_plans({{forced.begin(), forced.end()}, {forbidden.begin(), forbidden.end()}},
                       device.value_or(DeviceFields{}));
      },
      nb::arg("forced") = Names{}, nb::arg("forbidden") = Names{}, nb::arg("device") = nb::none());
  module.def("routes_taken", routes_taken);
  module.def("routes_offered", routes_offered);
}
