#pragma once

#include "core/base/signature.h"

namespace jaxfix {

// The XLA_FFI_Handler of every target, by name.
std::map<std::string, void*> handlers();

// Those of the ops that core/ops/ declares.
std::vector<const Signature*> signatures();

}  // namespace jaxfix
