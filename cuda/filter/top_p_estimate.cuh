// What the survey's masses tell of top-p, without its exact total, which takes a pass over the row.
//
// top-p weighs classes on the row's scale, and the survey on their tiles'. The two weights of a
// class differ by three errors of exp2_near_zero and four roundings of a depth. Down to 24 octaves
// below the top that is under 2^-17 of the weight, and further down under 1; rounding to integers
// adds 1.
#pragma once

#include "cuda/filter/long_row.cuh"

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
    sum +=
        rescale(row.records[tile].mass, scale.factor(Scale::value(row.records[tile].ordered_top)));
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

// What is cut has 1 - p of the mass, in fewer classes the flatter the row is. It only guides a
// search.
template <class Real>
__device__ __forceinline__ Real least_top_p_floor(const Settings& settings, Real top,
                                                  uint64_t total, uint32_t classes) {
  const float tops = total * power_of_two<float>(-kMassBits), cut = (1 - settings.top_p) * tops;
  const float of_top = cut / max(classes - settings.top_p * tops, cut);
  return max(top + settings.temperature * min(__logf(of_top), 0.0f), -kLargest<Real>);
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
    const Real tile_top = Scale::value(row.records[tile].ordered_top);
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

}  // namespace jaxfix::cuda
