// Parallel loops on XLA's thread pool.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "core/base/platform.h"

namespace jaxfix::cpu {

// The default Context has one thread: the caller's.
struct Context {
  int64_t threads = 1;
  std::function<void(std::function<void()>)> schedule;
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

// About how many classes, draws or elements are worth a thread.
inline constexpr int64_t kGrain = 1 << 14;

// Calls body(inner, begin, end) on ranges of rows that cost about `row_cost` each. Rows come first,
// as parts of each are serial. Where they are few, `inner` has threads for use within a row.
template <class Body>
void parallel_rows(const Context& context, int64_t rows, int64_t row_cost, Body&& body) {
  // Each row in progress has its own scratch memory, and one this long keeps all threads busy.
  if (row_cost >= 1024 * kGrain && rows < 4 * context.threads)
    return body(context, int64_t{0}, rows);
  // Threads that other rows keep busy are slower to answer.
  const int64_t most = std::min(context.threads, row_cost / ((rows > 1 ? 16 : 4) * kGrain));
  const int64_t threads = std::min(most, ceil_div(2 * context.threads, rows));
  const Context inner = threads > 1 ? Context{threads, context.schedule} : Context{};
  parallel_for(context, rows, std::max<int64_t>(1, kGrain / row_cost),
               [&](int64_t begin, int64_t end) { body(inner, begin, end); });
}

}  // namespace jaxfix::cpu
