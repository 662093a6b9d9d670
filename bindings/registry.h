#pragma once

#include <map>
#include <string>

namespace jaxfix {

// The XLA_FFI_Handler of every target, by name. The files of bindings/ops/ fill it on loading.
inline std::map<std::string, void*>& handlers() {
  static std::map<std::string, void*> registered;
  return registered;
}

}  // namespace jaxfix
