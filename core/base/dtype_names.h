// What NumPy calls each element type.
#pragma once

#include <iterator>

#include "core/base/dtypes.h"

namespace jaxfix {

inline constexpr const char* kDTypeNames[] = {"float16", "bfloat16", "float32", "float64",
                                              "int8",    "int16",    "int32",   "int64",
                                              "uint8",   "uint16",   "uint32",  "uint64"};
static_assert(std::size(kDTypeNames) == static_cast<size_t>(DType::kU64) + 1);

}  // namespace jaxfix
