// What a case is, and how a file of cases joins the program. Every mode runs the same cases.
#pragma once

#include <sstream>

#include "cpu/platform/context.h"
#include "tests/native/memory.h"

namespace jaxfix::cuda {
struct Context;
}

// An op's entry point in either back end. The context's namespace picks which.
#define JAXFIX_EITHER(op) [](const auto& context, const auto& call) { op(context, call); }

namespace jaxfix::testing {

struct Case {
  std::string name;  // The op, as one word, and then what sets the case apart.
  int64_t elements;
  std::function<std::string(int64_t row)> describe_row = nullptr;
};

// A call whose buffers are in place.
struct BoundCall {
  std::function<void(const cpu::Context&)> on_cpu;
  std::function<void(const cuda::Context&)> on_gpu;
};

using Bind = std::function<BoundCall(Memory&)>;

struct Checker {
  std::function<void(const Case&, const Bind&)> visit;

  // `make_call(memory)` puts the call's buffers there, and returns its struct.
  template <class Op, class MakeCall>
  void check(const Case& which, Op op, MakeCall make_call) const {
    visit(which, [&](Memory& memory) {
      const auto run = [op, call = make_call(memory)](const auto& context) { op(context, call); };
#ifdef JAXFIX_CUDA
      return BoundCall{run, run};
#else
      return BoundCall{run, nullptr};
#endif
    });
  }
};

// Each file of cases/ defines one of these. Its functions must give the same cases at every call.
// Those of `at_limits` are only planned, so they may be of any size.
struct Cases {
  using Source = void (*)(const Checker&);
  Cases(Source usual, Source at_limits);
};

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

}  // namespace jaxfix::testing
