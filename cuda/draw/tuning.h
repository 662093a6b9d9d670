#pragma once

#include "cuda/platform/device.h"

namespace jaxfix::cuda {

// A route's estimated nanoseconds. docs/building.md says how they were fitted.
struct RouteTime {
  double launches;
  double per_row;
  double per_class;
  double per_lookup;

  double nanoseconds(double rows, double classes, double lookups) const {
    return launches + rows * (per_row + per_class * classes + per_lookup * lookups);
  }
};

// Measured on an H100. Every GPU takes these values.
struct DrawTuning {
  // Fitted to float32 weights. Taking the least leaves no step where the route changes.
  RouteTime tiles = {/*launches=*/5500, /*per_row=*/0, /*per_class=*/0.0014, /*per_lookup=*/1.35};
  // Its rows are those that one multiprocessor takes.
  RouteTime shared_runs = {/*launches=*/4500, /*per_row=*/400, /*per_class=*/0.13,
                           /*per_lookup=*/3.6};
  RouteTime stored_runs = {/*launches=*/7000, /*per_row=*/6, /*per_class=*/0.0015,
                           /*per_lookup=*/0.04};
  RouteTime stored_classes = {/*launches=*/16000, /*per_row=*/0, /*per_class=*/0.0094,
                              /*per_lookup=*/0.016};

  // Fewer draws do not repay the ends of classes in shared memory,
  int most_classes_per_shared_lookup = 8;
  // and more, in a call of so many, repay a guide.
  int most_shared_lookups_per_class = 2;
  int64_t lookups_that_repay_a_guide = 1 << 20;

  // The threads of a block that searches the ends of classes. More wait longer for the slowest.
  int small_block = 128;

  // With so many lookups on a multiprocessor, a thread can make several from one seed and still
  // leave none idle.
  int lookups_that_fill_a_multiprocessor = 1024;
  // Blocks that split a row's lookups each repeat its set-up, so they stop at so many threads on a
  // multiprocessor.
  int most_threads_per_multiprocessor = 4096;
  // Small blocks of shared runs overlap each other's steps, once so many fit in a multiprocessor.
  int small_blocks_at_once = 4;
  // A single block gets all the threads from so many tiles, or so many lookups.
  int tiles_for_a_full_block = 64;
  int lookups_for_a_full_block = 512;
};

inline constexpr DrawTuning kDrawTuning;

}  // namespace jaxfix::cuda
