// Chooses how a call draws with replacement. Every route gives the same draws.
#pragma once

#include "cuda/draw/run_table.cuh"
#include "cuda/draw/short_rows.cuh"

namespace jaxfix::cuda {

enum class Route {
  kHeldClasses,    // short_rows.cuh
  kHeldRuns,       // run_table.cuh, in shared memory
  kTiles,          // No table: lone_draw.cuh, or a warp reads each draw's tile again.
  kStoredRuns,     // run_table.cuh, in the workspace
  kStoredClasses,  // guide_table.cuh
};

// Whether a row that has a workspace is still better left to short_rows.cuh. Fewer draws do not
// repay its table, and a great many repay a guide.
inline bool suits_held_classes(const SampleCall& call) {
  const int64_t lookups = call.sharers * call.draws;
  return !call.filters && call.classes <= kMostRowThreads * kRun && 8 * lookups >= call.classes &&
         (lookups <= 2 * call.classes || call.distributions * lookups <= 1 << 20) &&
         ShortRowPlan(call).shared_bytes() <= most_shared_bytes();
}

// Takes the least of some estimated times, so that time has no step where the route changes. They
// are in nanoseconds, fitted to float32 weights on an H100.
inline Route choose_route(const SampleJob& job) {
  const SampleCall& call = job.call;
  if (job.layout.short_row) return Route::kHeldClasses;
  if (uses_spacings(call.method)) return Route::kStoredClasses;
  if (suits_held_classes(call)) return Route::kHeldClasses;
  const double rows = call.distributions, classes = call.classes;
  const double lookups = call.sharers * call.draws;
  if (lookups == 1) return Route::kTiles;  // No other route leaves a settled trial alone.

  const double records = call.filters ? 0 : 0.0014 * classes;  // Filters leave them ready.
  Route best = Route::kTiles;
  double least = 5500 + rows * (records + 1.35 * lookups);
  const auto consider = [&](Route route, bool possible, double time) {
    if (possible && time < least) best = route, least = time;
  };
  consider(Route::kHeldRuns, can_hold_runs(job),
           4500 + ceil_div(call.distributions, multiprocessors()) *
                      (400 + 0.13 * classes + 3.6 * lookups));
  consider(Route::kStoredRuns, job.layout.table != Table::kNone,
           7000 + rows * (6 + 0.0015 * classes + 0.04 * lookups));
  consider(Route::kStoredClasses, job.layout.table == Table::kClasses,
           16000 + rows * (records + 0.008 * classes + 0.016 * lookups));
  return best;
}

}  // namespace jaxfix::cuda
