// The Python module of one back end. It only returns capsules.
#include <nanobind/nanobind.h>

#include "bindings/handlers.h"

namespace nb = nanobind;

// NB_MODULE pastes its argument, so the name must be expanded first.
#define JAXFIX_DEFINE_MODULE(name, module) NB_MODULE(name, module)

JAXFIX_DEFINE_MODULE(JAXFIX_MODULE, module) {
  module.def("handlers", [] {
    nb::dict capsules;
    for (const auto& [name, handler] : jaxfix::handlers()) capsules[name] = nb::capsule(handler);
    return capsules;
  });
}
