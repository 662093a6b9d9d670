#pragma once

#include "core/base/signature.h"

namespace jaxfix {

// The XLA_FFI_Handler of every target, by name.
std::map<std::string, void*> handlers();

// Those of the ops that core/ops/ declares.
std::vector<const Signature*> signatures();

// How many calls of jaxfix_check have found no fault on this thread.
int64_t checks_passed();

}  // namespace jaxfix
