// Whether top-p keeps given logits of a row with no top-k. That takes no search, and at most one
// rough pass over the tiles that reach them.
#pragma once

#include "cuda/filter/long_row.cuh"
#include "cuda/rows/records.cuh"

namespace jaxfix::cuda {

enum class Verdict { kKept, kCut, kTooClose };

// The whole cluster calls these, for a row that can_estimate_top_p.
template <class Real>
class TopPJudge {
  using Scale = LogitScale<Real>;

 public:
  __device__ TopPJudge(const Settings& settings, const RowSummary& row)
      : settings_(settings),
        top_(Scale::value(row.ordered_top)),
        share_of_mass_(kWhole / row.total),
        share_of_top_(share_of_mass_ * power_of_two<float>(kMassBits)) {}

  // The mass above x is at least that of the tops above it, and at most that of their tiles.
  template <int kItemsPerThread>
  __device__ __forceinline__ Verdict
  by_records(Block& block, const RecordsInRegisters<Scale, kItemsPerThread>& thread_records,
             Real x) const {
    if (x == top_ && !settings_.first_ties) return Verdict::kKept;
    uint32_t of_tops = 0, of_tiles = 0;
#pragma unroll
    for (int i = 0; i < kItemsPerThread; ++i) {
      if (thread_records.tiles[i].ordered_top < Scale::ordered_bits(least_before(x))) continue;
      of_tops +=
          static_cast<uint32_t>(static_cast<float>(thread_records.factors[i]) * share_of_top_);
      of_tiles += static_cast<uint32_t>(thread_records.tiles[i].mass * share_of_mass_);
    }
    const uint64_t both = block.sum(join_words(of_tops, of_tiles));
    return verdict(static_cast<uint32_t>(both), both >> 32);
  }

  // For those of `logits` that are from `low` up.
  template <class T>
  __device__ __forceinline__ void by_reading(LongRow<T>& row, Real low,
                                             const Real (&logits)[kTrials],
                                             Verdict (&verdicts)[kTrials]) const {
    const float slope = float{kLog2E} / settings_.temperature;
    Real least[kTrials];
    uint32_t shares[kTrials] = {};
#pragma unroll
    for (int i = 0; i < kTrials; ++i) least[i] = least_before(logits[i]);
    row.for_each_tile(row.reaches(low), [&](int, const Run<T, true>& run) {
      float sums[kTrials] = {};
#pragma unroll
      for (const Real x : run.value) {
        float weight = static_cast<float>(x - top_) * slope;
        asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(weight));
#pragma unroll
        for (int i = 0; i < kTrials; ++i) {
          if (x >= least[i]) sums[i] += weight;
        }
      }
#pragma unroll
      for (int i = 0; i < kTrials; ++i) shares[i] += __float2uint_rn(sums[i] * share_of_top_);
    });
#pragma unroll
    for (int i = 0; i < kTrials; i += 2) {
      const uint64_t both = row.group().sum(join_words(shares[i], shares[i + 1]));
      verdicts[i] = verdict(static_cast<uint32_t>(both), static_cast<uint32_t>(both));
      verdicts[i + 1] = verdict(both >> 32, both >> 32);
    }
  }

 private:
  // Masses are shares of 2^30. The margin is twice the errors of the survey, of the hardware's
  // exponential and of rounding each run's share.
  static constexpr float kWhole = 0x1p30f, kMargin = 0x1p16f;

  // Under first ties, x is plainly kept only if the last of its ties is.
  __device__ Real least_before(Real x) const {
    return settings_.first_ties ? x : Scale::value(Scale::ordered_bits(x) + 1);
  }

  __device__ Verdict verdict(uint32_t least_share, uint32_t most_share) const {
    const float budget = settings_.top_p * kWhole;
    if (most_share < budget - kMargin) return Verdict::kKept;
    const bool cut = least_share > budget + kMargin && !settings_.first_ties;
    return cut ? Verdict::kCut : Verdict::kTooClose;
  }

  const Settings& settings_;
  Real top_;
  float share_of_mass_, share_of_top_;
};

}  // namespace jaxfix::cuda
