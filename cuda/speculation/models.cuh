// The two models' probabilities. Their dtypes may differ, so these kernels switch on each.
#pragma once

#include <new>

#include "cuda/rows/tiles.cuh"
#include "cuda/speculation/stages.h"

namespace jaxfix::cuda {

// A row with no fault. Finding it takes longer than reading a run of it.
class ModelRow {
 public:
  ModelRow() = default;

  __device__ __forceinline__ ModelRow(const ModelRows& model, const KeptRows& kept,
                                      int64_t distribution)
      : records_(kept.masses.records.of(distribution)),
        dtype_(model.dtype),
        classes_(model.classes) {
    const float temperature = model.temperature.as<float>()[model.temperature.rows(distribution)];
    const RowSummary summary = *kept.summaries.of(distribution);
    const auto cutoff = kept.cutoffs.of<LogitScale<double>>(distribution);
    with_element([&](auto element) {
      const auto view = model.view<decltype(element)>(distribution);
      stored_ = view.stored, mask_ = view.mask;
    });
    if (dtype_ == DType::kF64) {
      new (probabilities_) Probabilities<double>(cutoff, summary, temperature);
    } else {
      new (probabilities_) Probabilities<float>(cutoff.as<float>(), summary, temperature);
    }
  }

  __device__ bool may_have_mass(uint32_t index) const { return records_[index / kTile].mass > 0; }

  __device__ void fetch(uint32_t index) const {
    const int64_t bytes = dtype_ == DType::kF64 ? 8 : dtype_ == DType::kF32 ? 4 : 2;
    if (index < classes_) prefetch(static_cast<const char*>(stored_) + index * bytes);
  }

  // Of the classes from `first`, a multiple of their count.
  template <int kCount>
  __device__ __forceinline__ void probabilities(uint32_t first, float (&out)[kCount]) const {
    with_element([&](auto element) {
      using T = decltype(element);
      const RowView<T> logits{static_cast<const T*>(stored_), mask_};
      Run<T, true> run;
      if constexpr (kCount == kRun) {
        run = Run<T, true>::consecutive(logits, classes_, first);
      } else {
#pragma unroll
        for (int i = 0; i < kCount; ++i)
          run.value[i] = first + i < classes_ ? logits[first + i] : -kInfinity<Wide<T>>;
      }
      const auto of = *reinterpret_cast<const Probabilities<Wide<T>>*>(probabilities_);
      if (of.keeps_all()) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) out[i] = of.if_kept(run.value[i]);
      } else {
#pragma unroll
        for (int i = 0; i < kCount; ++i) out[i] = of(run.value[i], first + i);
      }
    });
  }

 private:
  template <class Visit>
  __device__ __forceinline__ void with_element(Visit visit) const {
    switch (dtype_) {
      case DType::kF16:
        return visit(Masked<Float16>{});
      case DType::kBF16:
        return visit(Masked<BFloat16>{});
      case DType::kF32:
        return visit(Masked<float>{});
      default:
        return visit(Masked<double>{});
    }
  }

  const TileRecord* records_;
  const void* stored_;
  const uint32_t* mask_;
  DType dtype_;
  uint32_t classes_;
  alignas(8) char probabilities_[sizeof(Probabilities<double>)];
};

// The whole warp calls this. The lanes read the first positions side by side, as the rule itself
// would wait for each in turn.
inline __device__ __noinline__ Judgement judge(const Speculation& job, int64_t request) {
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
    float probability[1];
    ModelRow(model, kept, distribution).probabilities(token, probability);
    return Seen{Fault::kNone, probability[0]};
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

// What a request's last token is drawn from.
class Residual {
 public:
  // The whole block calls this, and it syncs. A warp finds each model's row.
  __device__ __forceinline__ Residual(const Speculation& job, int64_t request,
                                      const Judgement& judgement)
      : taken(judgement.taken) {
    const VerifyDraftCall& call = job.call;
    __shared__ ModelRow rows[2];
    rows_ = rows;
    const bool is_draft = warp_id() == 1;
    if (lane_id() == 0 && warp_id() <= (taken == Taken::kDraftModel)) {
      const ModelRows& model = is_draft ? call.draft : call.target;
      rows[is_draft] = ModelRow(model, is_draft ? job.draft : job.target,
                                model.distribution(request, judgement.accepted));
    }
    token_ = taken == Taken::kDraftToken ? call.drafts_of(request)[judgement.accepted] : 0;
    __syncthreads();
  }

  __device__ void fetch(uint32_t index) const {
    rows_[0].fetch(index);
    if (taken == Taken::kDraftModel) rows_[1].fetch(index);
  }

  // Of the classes from `first`, unless that is past `end`. It returns their sum.
  template <int kCount>
  __device__ __forceinline__ uint64_t masses(uint32_t first, uint32_t end,
                                             uint64_t (&out)[kCount]) const {
    float target[kCount] = {}, less[kCount] = {};
    if (first < end && rows_[0].may_have_mass(first)) {
      rows_[0].probabilities(first, target);
      if (taken == Taken::kDraftModel) {
        rows_[1].probabilities(first, less);
      } else if (taken == Taken::kDraftToken) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) less[i] = first + i == token_ ? kCertain : 0;
      }
    }
    uint64_t sum = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) sum += out[i] = residual_mass(target[i], less[i]);
    return sum;
  }

  Taken taken;

 private:
  const ModelRow* rows_;
  uint32_t token_;
};

}  // namespace jaxfix::cuda
