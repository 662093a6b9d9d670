#pragma once

#include <utility>
#include <vector>

namespace jaxfix {

// The name and XLA_FFI_Handler of every target.
std::vector<std::pair<const char*, void*>> handlers();

}  // namespace jaxfix
