// Finds a long row's kept set, and weighs it. Neither takes a key.
//
// The kept set is usually small. So one pass over the few tiles that could hold it lists its
// candidates, and the filters select among those. Where they prove too many or too few, the same
// selection starts from the tiles instead.
#pragma once

#include "cuda/filter/top_k_bound.cuh"
#include "cuda/filter/top_p_estimate.cuh"

namespace jaxfix::cuda {

template <class Real>
struct KeptSet {
  Real floor;
  bool listed;  // Whether every block's list has all the kept classes that have any mass.
};

// No lower logit adds to any sum of masses, on any scale.
template <class Real>
__device__ __forceinline__ Real deepest_with_mass(Real top, float temperature) {
  return max(top - Real{100} * temperature, -kLargest<Real>);
}

// Whether the row's kept set can differ from all its classes. If not, the survey has its masses.
JAXFIX_INLINE bool cuts_any(const Settings& settings, int64_t classes) {
  return !settings.greedy() &&
         (settings.has_top_k(classes) || settings.has_top_p() || settings.min_p > 0);
}

// For a row with no fault that `cuts_any`. The whole cluster calls this.
template <class T>
__device__ __forceinline__ KeptSet<Wide<T>> find_kept_set(Block& block, LongRow<T>& row,
                                                          const Settings& settings, Wide<T> top) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  const bool has_top_k = settings.has_top_k(row.classes);
  const bool estimates =
      !has_top_k && settings.has_top_p() && can_estimate_top_p(settings, row.classes);
  const Real deepest = deepest_with_mass(top, settings.temperature);

  // The floor only rises. Candidates start at `low`, which leaves out a floor that has no mass: as
  // a mask, it may be tied with most of the row.
  Real floor = -kLargest<Real>, low = floor;
  uint64_t surveyed = 0;
  if (has_top_k) {
    floor = top_k_bound(block, row, top, settings.top_k);
    low = floor < deepest ? Scale::value(Scale::rank(floor) + 1) : floor;
  } else if (estimates) {
    surveyed = surveyed_total(block, row, top, settings.temperature);
    low = likely_top_p_bound(settings, top, surveyed);
  }
  bool listed =
      (has_top_k || estimates) && floor < top && row.list(low, [&](Real x) { return x >= low; });
  BudgetRange budget;
  if (estimates) {
    if (listed) budget = estimate_budget(block, row, settings, top, surveyed);
    listed = listed && budget.listed_mass >= budget.most;
    if (!listed) budget = {}, low = floor;
  }

  const auto total_from = [&](Real least, const NucleusMass<Real>& mass) {
    uint64_t sum = 0;
    row.for_each(max(least, deepest), [&](Real x) { sum += x >= least ? mass(x) : 0; });
    return row.team().sum(sum);
  };
  // One copy of the code serves both filters, so the second finds it in the instruction cache.
  const bool counts = has_top_k && !(listed && row.listed < settings.top_k);
  int members = row.listed;
#pragma unroll 1
  for (int by_mass = !counts; by_mass <= settings.has_top_p() && floor < top;) {
    if (by_mass) low = max(low, deepest);
    const NucleusMass<Real> mass(top, settings.temperature, by_mass ? row.classes : 0,
                                 [&](const auto& coarse) { return total_from(low, coarse); });
    Selection<Real> selection{by_mass == 1, mass, settings,
                              low,          top,  by_mass ? budget.least : settings.top_k};
    const Real bins_low = selection.likely_low(row.classes);
    const Narrowed outcome =
        listed
            ? Narrowed::kListed
            : narrow_window(row, selection, shared_at<uint64_t>(row.memory.bins), bins_low, true);
    Real found = selection.low;
    if (outcome == Narrowed::kListed) {
      found = ListedLogits<Real>(block, row.memory, row.listed)
                  .select(selection, bins_low, listed ? members : 0);
    } else if (outcome == Narrowed::kBudgetUnspent) {
      found = floor;
      row.team().sync();  // Other blocks may still be reading this one's histogram.
    }
    if (budget.least < budget.most) {
      uint64_t kept = 0;
      row.for_each_listed([&](Real x, uint32_t) { kept += x >= found ? mass(x) : 0; });
      if (JAXFIX_RARELY(block.sum(kept) < budget.most)) {  // The range of budgets spans two floors.
        budget.least = budget.most = settings.top_p_budget(total_from(deepest, mass));
        continue;
      }
    }
    floor = found, low = max(low, found), members = min(members, settings.top_k), ++by_mass;
  }
  return {max(floor, settings.min_p_floor(top)), listed};
}

// Sets the mass of each of `out` to that of its tile's kept classes. `out` is the records of the
// cluster's first block, which alone may read them afterwards. The whole cluster calls this.
template <class T>
__device__ __forceinline__ void weigh_kept_set(const LongRow<T>& row, const KeptSet<Wide<T>>& kept,
                                               Wide<T> top, float temperature, TileRecord* out) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  const bool first_block = row.team().block() == 0;
  if (kept.listed) {
    if (!first_block) return;
    row.for_each_record([&](int tile) { out[tile].mass = 0; });
    __syncthreads();
    row.for_each_listed([&](Real x, uint32_t tile) {
      if (x < kept.floor) return;
      add_to(out[tile].mass,
             to_mass(Scale(Scale::value(row.records[tile].top_rank), temperature).relative(x)));
    });
    return __syncthreads();
  }
  const Real low = max(kept.floor, deepest_with_mass(top, temperature));
  row.team().sync();  // Every block is done with the survey's masses.
  if (first_block) {
    row.for_each_record([&](int tile) {
      if (row.records[tile].top_rank < Scale::rank(low)) out[tile].mass = 0;
    });
  }
  row.for_each_tile(low, [&](int tile, const Interleaved<T, true>& share) {
    auto run = Run<T, true>::of(share);
    run.cut_below(kept.floor);
    const uint64_t mass = warp_sum<kMassBits + 5>(
        run.mass(Scale(Scale::value(row.records[tile].top_rank), temperature)));
    if (lane_id() == 0) out[tile].mass = mass;
  });
  row.team().sync();
}

// Two blocks share a multiprocessor, so that one reads while the other selects.
template <class T>
inline constexpr int kResidentFilterBlocks = sizeof(T) < 8 ? 2 : 1;

}  // namespace jaxfix::cuda
