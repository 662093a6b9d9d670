// Parallel loops on XLA's thread pool.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace jaxfix {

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

// Calls body(inner, begin, end) on ranges of rows that cost about `row_cost` each. Threads go to
// the rows where that keeps them busy, and otherwise to `inner`, for use within a row.
template <class Body>
void parallel_rows(const Context& context, int64_t rows, int64_t row_cost, Body&& body) {
  if (row_cost >= 4 * kGrain * context.threads && rows < 4 * context.threads) {
    body(context, int64_t{0}, rows);
  } else {
    parallel_for(context, rows, std::max<int64_t>(1, kGrain / row_cost),
                 [&](int64_t begin, int64_t end) { body(Context{}, begin, end); });
  }
}

}  // namespace jaxfix
