// Parallel loops on XLA's thread pool.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "core/base/platform.h"
#include "core/base/routes.h"
#include "cpu/platform/tuning.h"

namespace jaxfix::cpu {

// The default Context has one thread: the caller's.
struct Context {
  int64_t threads = 1;
  std::function<void(std::function<void()>)> schedule;
  Overrides overrides = {};
};

// XLA runs handlers and pool tasks with subnormals flushed to zero. This turns that off for a
// scope.
class KeepSubnormals {
 public:
  KeepSubnormals();
  ~KeepSubnormals();
  KeepSubnormals(const KeepSubnormals&) = delete;
  KeepSubnormals& operator=(const KeepSubnormals&) = delete;

 private:
  uint64_t saved_;
};

using RangeBody = std::function<void(int64_t begin, int64_t end)>;

void share_ranges(const Context& context, int64_t count, int64_t grain, const RangeBody& body);

// Calls body(begin, end) on ranges that cover [0, count) and begin at multiples of `grain`, the
// least work worth waking a thread for. Returns when all are done, and rethrows what one threw.
template <class Body>
void parallel_for(const Context& context, int64_t count, int64_t grain, Body&& body) {
  if (context.threads <= 1 || count <= grain) {
    body(int64_t{0}, count);
  } else {
    share_ranges(context, count, grain, std::ref(body));
  }
}

}  // namespace jaxfix::cpu
