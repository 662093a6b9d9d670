// How drafts are judged, and each request's last token drawn.
#pragma once

#include "core/ops/verify_draft.h"
#include "cuda/platform/grid.h"

namespace jaxfix::cuda {

inline constexpr int kResidualThreads = 128;
// In a multiprocessor. One wave of such blocks takes all the chunks, so that few repeat the set-up.
inline constexpr int kResidualBlocks = 7;

// The search of one chunk waits on one thread's instructions, so each takes few classes. There is
// also a thread for each of a RequestLayout's chunks, and a warp for each model.
inline constexpr int kSearchedByThread = 4;
inline constexpr int kMostSearchThreads = 512;

// Short rows have only `draw`, whose blocks then do the other stage's work.
struct SpeculationPlan {
  Grid sum_residuals;
  Grid draw;
};

inline SpeculationPlan plan_speculation(const VerifyDraftCall& call, const Device& device) {
  const int64_t chunks = RequestLayout(call.target.classes).chunks;
  const int64_t slices = std::min(
      chunks, std::max<int64_t>(kResidualBlocks * device.multiprocessors / call.requests, 1));
  const int searching = std::clamp<int64_t>(
      round_up(call.target.classes / kSearchedByThread, kWarp), 2 * kWarp,
      call.requests > device.multiprocessors ? kResidualThreads : kMostSearchThreads);
  return {started_early({call.requests * slices, kResidualThreads}, device),
          started_early({call.requests, searching}, device)};
}

}  // namespace jaxfix::cuda
