// The two models' probabilities. Their dtypes may differ, so these kernels switch on each.
#pragma once

#include "cuda/rows/tiles.cuh"
#include "cuda/speculation/stages.h"

namespace jaxfix::cuda {

// Calls visit(the row's logits, its Probabilities), for a row with no fault.
template <class Visit>
__device__ __forceinline__ void visit_row(const ModelRows& model, const KeptRows& kept,
                                          int64_t distribution, Visit visit) {
  const float temperature = Settings(model, distribution).temperature;
  const RowSummary summary = *kept.summaries.of(distribution);
  const Cutoff<double> cutoff = *kept.cutoffs.values.of(distribution);
  const auto as = [&](auto element) {
    using T = decltype(element);
    visit(model.view<Masked<T>>(distribution),
          Probabilities<Wide<T>>(cutoff.as<Wide<T>>(), summary, temperature));
  };
  switch (model.dtype) {
    case DType::kF16:
      return as(Float16{});
    case DType::kBF16:
      return as(BFloat16{});
    case DType::kF32:
      return as(float{});
    default:
      return as(double{});
  }
}

// The whole warp calls this. The lanes read the first positions side by side, as the rule itself
// would wait for each in turn.
__device__ __forceinline__ Judgement judge(const Speculation& job, int64_t request) {
  const VerifyDraftCall& call = job.call;
  struct Seen {
    Fault fault;
    float probability;
  };
  const auto look = [&](bool draft, int64_t position) {
    const ModelRows& model = draft ? call.draft : call.target;
    const KeptRows& kept = draft ? job.draft : job.target;
    if (position >= model.positions) return Seen{};
    const int64_t distribution = model.distribution(request, position);
    const int32_t token = position < call.most_drafts ? call.drafts_of(request)[position] : -1;
    Seen seen{kept.summaries.of(distribution)->fault, 0};
    if (seen.fault != Fault::kNone || token < 0 || token >= model.classes) return seen;
    visit_row(model, kept, distribution, [&](auto logits, const auto& probabilities) {
      seen.probability = probabilities(logits[token], token);
    });
    return seen;
  };
  constexpr int kPositions = kWarp / 2;
  int64_t first = -kPositions;
  Seen own = {};
  const auto seen_at = [&](const ModelRows& model, int64_t position) {
    if (position < first || position >= first + kPositions) {
      first = position / kPositions * kPositions;
      own = look(lane_id() % 2, first + lane_id() / 2);
    }
    const int lane = 2 * (position - first) + (&model == &call.draft);
    return Seen{static_cast<Fault>(__shfl_sync(kAllLanes, static_cast<int>(own.fault), lane)),
                __shfl_sync(kAllLanes, own.probability, lane)};
  };
  return judge_request(
      call, request, call.keys.stream(request),
      [&](const ModelRows& model, int64_t position) { return seen_at(model, position).fault; },
      [&](const ModelRows& model, int64_t position, int32_t) {
        return seen_at(model, position).probability;
      });
}

// What a request's last token is drawn from, at the run of classes from `first`, up to `end`.
struct ResidualRun {
  uint64_t masses[kRun] = {};
  uint64_t sum = 0;

  __device__ __forceinline__ ResidualRun(const Speculation& job, int64_t request,
                                         const Judgement& judgement, int64_t first, int64_t end) {
    const VerifyDraftCall& call = job.call;
    const int64_t position = judgement.accepted;
    if (first >= end ||
        job.target.masses.records.of(call.target.distribution(request, position))[first / kTile]
                .mass == 0) {
      return;
    }
    const auto read = [&](const ModelRows& model, const KeptRows& kept, float (&out)[kRun]) {
      visit_row(model, kept, model.distribution(request, position),
                [&](auto logits, const auto& probabilities) {
                  using T = std::decay_t<decltype(*logits.stored)>;
                  const auto run = Run<T, true>::consecutive(logits, model.classes, first);
#pragma unroll
                  for (int i = 0; i < kRun; ++i) out[i] = probabilities(run.value[i], first + i);
                });
    };
    float target[kRun], taken[kRun];
    read(call.target, job.target, target);
    if (judgement.taken == Taken::kDraftModel) {
      read(call.draft, job.draft, taken);
    } else {
      const int64_t token =
          judgement.taken == Taken::kDraftToken ? call.drafts_of(request)[position] : -1;
#pragma unroll
      for (int i = 0; i < kRun; ++i) taken[i] = first + i == token ? kCertain : 0;
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) sum += masses[i] = residual_mass(target[i], taken[i]);
  }
};

}  // namespace jaxfix::cuda
