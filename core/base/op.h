// How a header of core/ops/ declares an op. The build finds each such header by itself.
#pragma once

#include "core/base/arguments.h"

namespace jaxfix {

namespace cpu {
struct Context;
}
namespace cuda {
struct Context;
}

// The entry point in each back end. It gets raw pointers and sizes, already checked, and never an
// empty call. It throws if it cannot run, and never because of the values in a buffer.
#define JAXFIX_DECLARE_OP(name, Call)                  \
  namespace cpu {                                      \
  void name(const Context& context, const Call& call); \
  }                                                    \
  namespace cuda {                                     \
  void name(const Context& context, const Call& call); \
  }                                                    \
  static_assert(true)

// An FFI target: its Signature, the function that reads its Arguments into a call, and the entry
// point that takes the call. Only bindings/targets.cc gives this a meaning.
#ifndef JAXFIX_TARGET
#define JAXFIX_TARGET(signature, read, entry_point) static_assert(true)
#endif

}  // namespace jaxfix
