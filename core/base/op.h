// How an op declares its entry point in each back end.
#pragma once

namespace jaxfix {

namespace cpu {
struct Context;
}
namespace cuda {
struct Context;
}

// An entry point gets raw pointers and sizes, already checked, and never an empty call. It throws
// if it cannot run, and never because of the values in a buffer.
#define JAXFIX_DECLARE_OP(name, Call)                  \
  namespace cpu {                                      \
  void name(const Context& context, const Call& call); \
  }                                                    \
  namespace cuda {                                     \
  void name(const Context& context, const Call& call); \
  }                                                    \
  static_assert(true)

}  // namespace jaxfix
