// Applies top-k and top-p to a long row.
//
// The kept set is usually small. So its candidates are listed, from the few tiles that could hold
// them, and the filters select among those. Where they prove too many or too few, the same
// selection starts from the tiles instead.
#pragma once

#include "cuda/filter/narrow.cuh"
#include "cuda/filter/top_k_bound.cuh"
#include "cuda/filter/top_k_guess.cuh"
#include "cuda/filter/top_p_estimate.cuh"

namespace jaxfix::cuda {

template <class Real>
struct Candidates {
  Real floor = -kLargest<Real>;  // No lower logit is kept.
  Real low = -kLargest<Real>;    // No lower one is listed, nor both kept and of any mass.
  bool listed = false;
  uint64_t surveyed = 0;    // The row's mass, if top-p's budget is estimated.
  BudgetRange budget = {};  // That budget, if the list holds it.
};

// A cluster's barriers cost more than its other blocks save on so few tiles.
template <class T>
__device__ __forceinline__ void shrink_for_few_tiles(Block& block, LongRow<T>& row, Wide<T> low) {
  if (row.group().blocks() == 1) return;
  uint32_t tiles = 0;
  row.for_each_record([&](int tile) { tiles += row.hides(low)(tile); });
  if (block.sum(tiles) <= row.memory.tiles_for_one_block) row.group().shrink_to_first_block();
}

template <class T>
__device__ __forceinline__ ListedLogits<Wide<T>> list_of(Block& block, const LongRow<T>& row) {
  return {block, row.memory, static_cast<int>(row.listed)};
}

// The whole cluster calls these.
template <class T, class Real = Wide<T>>
__device__ __forceinline__ Candidates<Real> list_candidates(Block& block, LongRow<T>& row,
                                                            const Settings& settings, Real top) {
  using Scale = LogitScale<Real>;
  Candidates<Real> found;
  const bool has_top_k = settings.has_top_k(row.classes);
  Real low;  // Of the list.
  if (has_top_k) {
    found.low = found.floor = row.top_k_floor > Scale::kAbsent
                                  ? row.top_k_floor
                                  : top_k_bound(block, row, top, settings.top_k);
    if (found.floor == top) return found;
    // A floor that has no mass may be a mask, and so tied with most of the row.
    const bool masked = found.floor < settings.deepest_with_mass(top);
    if (masked) found.low = Scale::value(Scale::ordered_bits(found.floor) + 1);
    if (!(masked && settings.first_ties)) shrink_for_few_tiles(block, row, found.low);
    const bool guesses = should_guess_top_k(settings.top_k, row.memory.capacity);
    low = guesses ? guess_top_k(row, found.low, top, settings.top_k) : found.low;
  } else if (settings.has_top_p() && can_estimate_top_p(settings, row.classes)) {
    found.surveyed = surveyed_total(block, row, top, settings.temperature);
    low = found.low = likely_top_p_bound(settings, top, found.surveyed);
  } else {
    return found;
  }
  // A list from a guess serves only if it has k.
  found.listed = row.list(low) && (low == found.low || row.listed >= settings.top_k);
  if (found.listed) found.low = low;
  if (has_top_k) return found;
  if (found.listed) found.budget = estimate_budget(block, row, settings, top, found.surveyed);
  if (!found.listed || found.budget.listed_mass < found.budget.most)
    found.listed = false, found.low = found.floor, found.budget = {};
  return found;
}

// One filter's boundary. If the window does not spend top-k's budget, the floor is `found`'s.
template <class T, class Real = Wide<T>>
__device__ __forceinline__ Boundary<Real> select(Block& block, LongRow<T>& row,
                                                 Selection<Real> selection, Candidates<Real>& found,
                                                 int members) {
  const Settings& settings = selection.settings;
  const Real top = selection.high;
  Real bins_low = selection.likely_low(row.classes);
  Narrowed outcome = Narrowed::kListed;
  if (!found.listed) {
    if (found.surveyed > 0)
      bins_low = least_top_p_floor(settings, top, found.surveyed, row.classes);
    outcome = narrow_window(block, row, selection, bins_low,
                            found.surveyed > 0 ? settings.top_p_budget(found.surveyed) : 0);
    members = row.listed, bins_low = selection.low;
    if (outcome == Narrowed::kListed && selection.high == top)
      found.listed = true, found.low = selection.low;
  } else if (!selection.by_mass && row.listed < selection.left) {
    outcome = Narrowed::kBudgetUnspent, selection.left -= row.listed;
  }
  if (outcome == Narrowed::kOneValue) return selection.among_ties();
  if (outcome == Narrowed::kListed) return list_of(block, row).select(selection, bins_low, members);
  const bool counts_ties = settings.first_ties && found.floor < found.low;
  return {found.floor, counts_ties ? static_cast<uint32_t>(selection.left) : kEveryTie};
}

// top-p's selection, among the classes that `kept` leaves. Its budget is the least that the
// estimate allows or, with no estimate, 0 for the selection to find. A retry sums the row for it.
template <class T, class Real = Wide<T>>
__device__ __forceinline__ Selection<Real> cut_by_mass(Block& block, LongRow<T>& row,
                                                       const Settings& settings,
                                                       const Candidates<Real>& found,
                                                       const Boundary<Real>& kept, Real top,
                                                       Real deepest, bool is_retry) {
  const NucleusMass<Real> mass(top, settings.temperature, row.classes, [&](const auto& coarse) {
    return total_kept(row, kept, deepest, coarse);
  });
  uint64_t budget = found.budget.least;
  // A histogram cannot give top-p its total if the window lacks classes, or has ties that are cut.
  if (is_retry || kept.ties != kEveryTie) {
    budget = settings.top_p_budget(found.listed && !is_retry
                                       ? total_kept(list_of(block, row), kept, deepest, mass)
                                       : total_kept(row, kept, deepest, mass));
  }
  const Real low = max(max(found.low, kept.floor), deepest);
  return {/*by_mass=*/true, mass, settings, low, top, budget};
}

// `kept` is the boundary for the least budget that the estimate allows. It stands if its mass also
// reaches the most.
template <class T, class Real = Wide<T>>
__device__ __forceinline__ bool is_in_doubt(Block& block, const LongRow<T>& row,
                                            const BudgetRange& budget,
                                            const Selection<Real>& selection,
                                            const Boundary<Real>& kept) {
  return budget.least < budget.most &&
         total_kept(list_of(block, row), kept, selection.low, selection.mass) < budget.most;
}

template <class T, class Real = Wide<T>>
__device__ __forceinline__ Boundary<Real> select_boundary(Block& block, LongRow<T>& row,
                                                          const Settings& settings, Real top,
                                                          Candidates<Real>& found) {
  const bool has_top_k = settings.has_top_k(row.classes);
  Boundary<Real> boundary{found.floor};
  if (has_top_k && found.floor == top) {
    if (settings.first_ties) boundary.ties = settings.top_p_budget(settings.top_k);
    return boundary;
  }
  if (has_top_k && found.listed && row.classes <= kUnshiftedClasses) {
    Settings within = settings;  // Any more that top-k keeps have no mass, so top-p cuts them.
    if (settings.has_top_p()) within.top_k = min<uint32_t>(settings.top_k, row.listed);
    if (row.listed >= max(within.top_k, 1) &&
        list_of(block, row).select_few(within, found.low, top, boundary))
      return boundary;
  }

  const Real deepest = settings.deepest_with_mass(top);
  int members = row.listed;
  FilterStep step = first_step(has_top_k, settings.has_top_p());
#pragma unroll 1
  while (step != FilterStep::kDone) {
    if (boundary.floor == top && !settings.first_ties) break;  // The top's ties all stay.
    const Selection<Real> selection =
        step == FilterStep::kCutByCount
            ? cut_by_count(settings, max(found.low, boundary.floor), top)
            : cut_by_mass(block, row, settings, found, boundary, top, deepest,
                          step == FilterStep::kRetryWithExactBudget);
    const Boundary<Real> next = select(block, row, selection, found, members);
    if (step == FilterStep::kCutByMass && is_in_doubt(block, row, found.budget, selection, next)) {
      step = FilterStep::kRetryWithExactBudget;
    } else {
      boundary = next;
      members = min<uint32_t>(row.listed, settings.top_k);
      step = step_after(step, settings.has_top_p());
    }
  }
  return boundary;
}

}  // namespace jaxfix::cuda
