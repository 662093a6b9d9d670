#pragma once

#include <cstdint>

namespace jaxfix::cpu {

// A lookup, or a class in its table, costs about as much as counting the points before so many
// classes.
inline constexpr int64_t kCountedClassesPerLookup = 2;

}  // namespace jaxfix::cpu
