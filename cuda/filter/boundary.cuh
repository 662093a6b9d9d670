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
  if (row.team().blocks() == 1) return;
  uint32_t tiles = 0;
  row.for_each_record([&](int tile) { tiles += row.hides(low)(tile); });
  if (block.sum(tiles) <= row.memory.tiles_for_one_block) row.team().shrink_to_first_block();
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
    found.low = found.floor = top_k_bound(block, row, top, settings.top_k);
    if (found.floor == top) return found;
    // A floor that has no mass may be a mask, and so tied with most of the row.
    const bool masked = found.floor < settings.deepest_with_mass(top);
    if (masked) found.low = Scale::value(Scale::rank(found.floor) + 1);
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
  if (outcome == Narrowed::kListed)
    return ListedLogits<Real>(block, row.memory, row.listed).select(selection, bins_low, members);
  const bool counts_ties = settings.first_ties && found.floor < found.low;
  return {found.floor, counts_ties ? static_cast<uint32_t>(selection.left) : kEveryTie};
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
  const auto list = [&] { return ListedLogits<Real>(block, row.memory, row.listed); };
  if (has_top_k && found.listed && row.classes <= kUnshiftedClasses) {
    Settings within = settings;  // Any more that top-k keeps have no mass, so top-p cuts them.
    if (settings.has_top_p()) within.top_k = min<uint32_t>(settings.top_k, row.listed);
    if (row.listed >= max(within.top_k, 1) && list().select_few(within, found.low, top, boundary))
      return boundary;
  }

  const Real deepest = settings.deepest_with_mass(top);
  int members = row.listed;
  BudgetRange budget = found.budget;
  bool in_doubt = false;
  // One copy of the code serves both filters, so the second finds it in the instruction cache.
#pragma unroll 1
  for (int by_mass = !has_top_k; by_mass <= settings.has_top_p();) {
    if (boundary.floor == top && !settings.first_ties) break;
    const Real low = max(max(found.low, boundary.floor), by_mass ? deepest : found.low);
    const NucleusMass<Real> mass(
        top, settings.temperature, by_mass ? row.classes : 0,
        [&](const auto& coarse) { return total_kept(row, boundary, deepest, coarse); });
    // A histogram cannot give top-p its total if the window lacks classes, or has ties that are
    // cut.
    if (in_doubt || boundary.ties != kEveryTie) {
      budget.least = budget.most = settings.top_p_budget(
          found.listed && !in_doubt ? total_kept(list(), boundary, deepest, mass)
                                    : total_kept(row, boundary, deepest, mass));
    }
    const Selection<Real> selection{by_mass == 1, mass, settings,
                                    low,          top,  by_mass ? budget.least : settings.top_k};
    const Boundary<Real> next = select(block, row, selection, found, members);
    in_doubt = budget.least < budget.most && total_kept(list(), next, low, mass) < budget.most;
    if (!in_doubt) boundary = next, members = min<uint32_t>(row.listed, settings.top_k), ++by_mass;
  }
  return boundary;
}

}  // namespace jaxfix::cuda
