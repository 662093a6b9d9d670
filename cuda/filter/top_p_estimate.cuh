// What the survey's masses tell of top-p, without its exact total, which takes a pass over the row.
//
// top-p weighs classes on the row's scale, and the survey on their tiles'. The two weights of a
// class differ by three errors of exp2_near_zero and four roundings of a depth. Down to 24 octaves
// below the top that is under 2^-17 of the weight, and further down under 1; rounding to integers
// adds 1.
#pragma once

#include "cuda/filter/long_row.cuh"
#include "cuda/rows/records.cuh"

namespace jaxfix::cuda {

// Elsewhere the scales are prescaled or shifted, and the exact search decides.
JAXFIX_INLINE bool can_estimate_top_p(const Settings& settings, int64_t classes) {
  return settings.temperature > 0x1p-60f && settings.temperature < 0x1p60f &&
         classes <= kUnshiftedClasses;
}

// The whole block calls these.
template <class T>
__device__ __forceinline__ uint64_t surveyed_total(Block& block, const LongRow<T>& row, Wide<T> top,
                                                   float temperature) {
  using Scale = LogitScale<Wide<T>>;
  const Scale scale(top, temperature);
  uint64_t sum = 0;
  row.for_each_record([&](int tile) {
    sum += rescale(row.records[tile].mass, scale.factor(Scale::value(row.records[tile].top_rank)));
  });
  return block.sum(sum);
}

// Where the kept set is small, its least class has more than about 1/2000 of the mass that is cut.
// This only says which classes to list first.
template <class Real>
__device__ __forceinline__ Real likely_top_p_bound(const Settings& settings, Real top,
                                                   uint64_t total) {
  constexpr float kShareOfCutMass = 0x1p-11f;
  const float of_top =
      (1 - settings.top_p) * kShareOfCutMass * (total * power_of_two<float>(-kMassBits));
  return max(top + settings.temperature * __logf(of_top), -kLargest<Real>);
}

// top-p's budget is from `least` to `most`, and the list has `listed_mass`.
struct BudgetRange {
  uint64_t least = 0;
  uint64_t most = 0;
  uint64_t listed_mass = 0;
};

// The listed classes are weighed exactly, so only the mass of the others is in doubt.
template <class T>
__device__ __forceinline__ BudgetRange estimate_budget(Block& block, const LongRow<T>& row,
                                                       const Settings& settings, Wide<T> top,
                                                       uint64_t surveyed) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  const Scale scale(top, settings.temperature);
  uint64_t exact = 0, as_surveyed = 0;
  row.for_each_listed([&](Real x, uint32_t tile) {
    const Real tile_top = Scale::value(row.records[tile].top_rank);
    exact += to_mass(scale.relative(x));
    as_surveyed +=
        rescale(to_mass(Scale(tile_top, settings.temperature).relative(x)), scale.factor(tile_top));
  });
  exact = block.sum(exact);
  const uint64_t others = surveyed - block.sum(as_surveyed);
  const uint64_t doubt = (others >> 17) + 3 * row.classes;
  return {settings.top_p_budget(exact + others - min(doubt, others)),
          settings.top_p_budget(exact + others + doubt), exact};
}

enum class Verdict { kKept, kCut, kTooClose };

// Whether top-p keeps the logit `x`, in a row with no top-k whose records the block holds, scanned.
// That takes no search, and mostly no reading. The whole cluster calls this.
template <class T, int kHeld>
__device__ __forceinline__ Verdict
judge_by_top_p(Block& block, LongRow<T>& row, const Settings& settings,
               const HeldRecords<LogitScale<Wide<T>>, kHeld>& held, Wide<T> x) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  // Masses as shares of 2^30. The margin is twice the errors of the survey, of the
  // hardware's exponential and of rounding each run's share.
  constexpr float kWhole = 0x1p30f, kMargin = 0x1p16f;
  const float share_of_mass = kWhole / held.row.total,
              share_of_top = share_of_mass * power_of_two<float>(kMassBits);
  const auto judge = [&](uint32_t least_above, uint32_t most_above) {
    const float budget = settings.top_p * kWhole;
    if (most_above < budget - kMargin) return Verdict::kKept;
    return least_above > budget + kMargin && !settings.first_ties ? Verdict::kCut
                                                                  : Verdict::kTooClose;
  };
  const Real top = Scale::value(held.row.top_rank);
  if (x == top && !settings.first_ties) return Verdict::kKept;
  // Under first ties, x is plainly kept only if the last of its ties is.
  const Real above = settings.first_ties ? x : Scale::value(Scale::rank(x) + 1);

  // The mass above x is at least that of the tops above it, and at most that of their tiles.
  uint32_t of_tops = 0, of_tiles = 0;
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    if (held.tiles[i].top_rank < Scale::rank(above)) continue;
    of_tops += static_cast<uint32_t>(static_cast<float>(held.factors[i]) * share_of_top);
    of_tiles += static_cast<uint32_t>(held.tiles[i].mass * share_of_mass);
  }
  const uint64_t both = block.sum(join_words(of_tops, of_tiles));
  const Verdict verdict = judge(static_cast<uint32_t>(both), both >> 32);
  if (verdict != Verdict::kTooClose) return verdict;

  const float slope = float{kLog2E} / settings.temperature;
  const uint32_t share = row.out_of_line([=](LongRow<T>& row) {
    uint32_t own = 0;
    row.for_each_tile(row.reaches(x), [&](int, const Run<T, true>& run) {
      float sum = 0;
#pragma unroll
      for (const Real other : run.value) {
        float weight = static_cast<float>(other - top) * slope;
        asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(weight));
        if (other >= above) sum += weight;
      }
      own += __float2uint_rn(sum * share_of_top);
    });
    return row.team().sum(own);
  });
  return judge(share, share);
}

}  // namespace jaxfix::cuda
