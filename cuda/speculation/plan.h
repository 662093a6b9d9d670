// How drafts are judged, and each request's last token drawn.
#pragma once

#include "core/ops/verify_draft.h"
#include "cuda/platform/grid.h"

namespace jaxfix::cuda {

// A thread for each of a RequestLayout's chunks.
inline constexpr int kResidualThreads = 128;

// Short rows have only `draw`, whose blocks then do the other stages' work.
struct SpeculationPlan {
  Grid judge;
  Grid sum_residuals;
  Grid draw;
};

inline SpeculationPlan plan_speculation(const VerifyDraftCall& call, const Device& device) {
  const int64_t chunks = RequestLayout(call.target.classes).chunks;
  return {started_early({chunks > 0 ? call.requests : 0, kWarp}, device),
          started_early({call.requests * chunks, kResidualThreads}, device),
          started_early({call.requests, kResidualThreads}, device)};
}

}  // namespace jaxfix::cuda
