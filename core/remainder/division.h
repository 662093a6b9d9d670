// The kinds of division, and their result.
#pragma once

#include "core/base/dtypes.h"

namespace jaxfix {

// kTruncDivide is the quotient that goes with fmod; only its derivative asks for it.
enum class Division { kRemainder, kFmod, kFloorDivide, kTruncDivide, kDivmod };

JAXFIX_INLINE constexpr bool rounds_down(Division division) {
  return division != Division::kFmod && division != Division::kTruncDivide;
}
JAXFIX_INLINE constexpr bool wants_quotient(Division division) {
  return division != Division::kFmod && division != Division::kRemainder;
}
JAXFIX_INLINE constexpr bool wants_remainder(Division division) {
  return division != Division::kFloorDivide && division != Division::kTruncDivide;
}

template <class V>
struct Divided {
  V quotient;
  V remainder;
};

}  // namespace jaxfix
