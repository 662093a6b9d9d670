// The Python module of one back end. It returns capsules and signatures, and has a hook for tests.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/overrides.h"
#include "bindings/registry.h"
#include "core/base/dtype_names.h"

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
#ifndef JAXFIX_CUDA  // One module binds these types, and every build has one for the CPU.
  module.def("signatures", signatures, nb::rv_policy::reference);
  nb::class_<Port>(module, "Port")
      .def_ro("name", &Port::name)
      .def_prop_ro("dtypes",
                   [](const Port& port) {
                     Names names;
                     for (const DType dtype : port.dtypes) names.push_back(kDTypeNames[int(dtype)]);
                     return names;
                   })
      .def_ro("core", &Port::core)
      .def_ro("like", &Port::like)
      .def_ro("is_optional", &Port::is_optional)
      .def_ro("is_in_place", &Port::is_in_place);
  nb::class_<Attribute>(module, "Attribute").def_ro("name", &Attribute::name);
  nb::class_<ScratchPort>(module, "ScratchPort")
      .def_ro("operands", &ScratchPort::operands)
      .def("row_bytes",
           [](const ScratchPort& port, const Sizes& sizes) { return port.row_bytes(sizes); });
  nb::class_<Signature>(module, "Signature")
      .def_ro("name", &Signature::name)
      .def_ro("operands", &Signature::operands)
      .def_ro("results", &Signature::results)
      .def_ro("attributes", &Signature::attributes)
      .def_ro("scratch", &Signature::scratch);
#endif
  module.def(
      "override_plans",
      [](const Names& forced, const Names& forbidden, const std::optional<DeviceFields>& device) {
        override_plans({{forced.begin(), forced.end()}, {forbidden.begin(), forbidden.end()}},
                       device.value_or(DeviceFields{}));
      },
      nb::arg("forced") = Names{}, nb::arg("forbidden") = Names{}, nb::arg("device") = nb::none());
  module.def("checks_passed", checks_passed);
  module.def("routes_taken", routes_taken);
  module.def("routes_offered", routes_offered);
}
