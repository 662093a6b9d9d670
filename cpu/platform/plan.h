// How a call's threads share its rows.
#pragma once

#include "cpu/platform/context.h"

namespace jaxfix::cpu {

enum class ThreadRoute {
  kAcrossRows,  // A thread takes whole rows.
  kNested,      // Rows run at once, and each has threads of its own.
  kWithinRow,   // Rows run in turn, with all the threads.
};

struct ThreadPlan {
  Option<ThreadRoute> route;
  int64_t rows;
  int64_t grain;        // In rows.
  int64_t row_threads;  // For one row.
};

// For rows of about `row_work` each. Whole rows come first, as parts of each are serial.
inline ThreadPlan plan_threads(const Context& context, int64_t rows, int64_t row_work) {
  using R = ThreadRoute;
  const int64_t threads = context.threads;
  const int64_t repaid = row_work / (rows > 1 ? kSharedRowWorkPerThread : kSingleRowWorkPerThread);
  const int64_t nested = std::min({threads, repaid, ceil_div(kOversubscription * threads, rows)});
  const bool huge =
      row_work >= kRowWorkForAllThreads && rows < kRowsPerThreadThatHideScratch * threads;
  const auto route = choose<R>(context.overrides,
                               {{R::kWithinRow, "cpu.threads.within_row", true, cost_if(huge)},
                                {R::kNested, "cpu.threads.nested", true, cost_if(nested > 1)},
                                {R::kAcrossRows, "cpu.threads.across_rows", true, kUsualRoute}});
  if (route.route == R::kWithinRow) return {route, rows, rows, threads};
  return {route, rows, std::max<int64_t>(1, kGrain / row_work),
          route.route == R::kNested ? std::min(std::max<int64_t>(nested, 2), threads) : 1};
}

// Calls body(inner, begin, end) on ranges of rows. `inner` has the threads for use within a row.
template <class Body>
void parallel_rows(const Context& context, const ThreadPlan& plan, Body&& body) {
  const Context inner{plan.row_threads, context.schedule, context.overrides};
  parallel_for(context, plan.rows, plan.grain,
               [&](int64_t begin, int64_t end) { body(inner, begin, end); });
}

}  // namespace jaxfix::cpu
