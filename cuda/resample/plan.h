// How the residual and multinomial methods are launched. They are chains of long scans.
#pragma once

#include "core/ops/resample.h"
#include "cuda/rows/plan.h"

namespace jaxfix::cuda {

// A long scan takes two launches, with a block for each chunk: one sums it, and one scans it.
struct ChunkedScan {
  Grid grid;
  int chunks = 0;
};

inline ChunkedScan plan_chunked_scan(int64_t rows, int64_t length) {
  const int chunks = static_cast<int>(scan_chunks(length));
  return {
      {rows * chunks, static_cast<int>(std::min<int64_t>(round_up(length, kWarp), kPassThreads))},
      chunks};
}

struct SpacingPlan {
  TilePass tiles;  // Both to summarize them and to write the classes' ends.
  Grid scan;
  ChunkedScan take_copies;
  Grid write_guide;
  ChunkedScan draw;
  Grid merge;
};

inline SpacingPlan plan_spacings(const SampleCall& call, const Device& device) {
  const int64_t rows = call.distributions * call.sharers;
  return {plan_tile_pass(call, device),
          plan_tile_scan(call, device),
          call.method == Method::kResidual ? plan_chunked_scan(call.distributions, call.classes)
                                           : ChunkedScan{},
          plan_guide(call),
          plan_chunked_scan(rows, call.draws + 1),
          item_grid(rows, call.draws)};
}

inline void print(std::ostream& out, const SpacingPlan& plan) {
  print(out, "summarize", plan.tiles.grid);
  print(out, "scan", plan.scan);
  print(out, "write_ends", plan.tiles.grid);
  print(out, "take_copies", plan.take_copies.grid);
  print(out, "write_guide", plan.write_guide);
  print(out, "draw", plan.draw.grid);
  print(out, "merge", plan.merge);
}

}  // namespace jaxfix::cuda
