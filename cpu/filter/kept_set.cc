#include "cpu/filter/kept_set.h"

namespace jaxfix::cpu {
namespace {

template <class Candidates, class Real>
Boundary<Real> select_by_count(const Candidates& candidates, int64_t k,
                               ListScratch<Real>& scratch) {
  return Selection<Real, CountMeasure>({}, candidates.size(), k, scratch).among(candidates);
}

// Among all the classes.
template <class T, class Real = Wide<T>>
Real top_p_floor(const Context& context, LogitRow<T> row, const Settings& settings,
                 ListScratch<Real>& scratch) {
  const auto total_of = [&](const NucleusMass<Real>& mass) {
    return row.total(context, mass, settings.deepest_with_mass(row.top()));
  };
  const NucleusMass<Real> mass(row.top(), settings.temperature, row.size(), total_of);
  const uint64_t total = total_of(mass);
  return Selection(mass, total, settings.top_p_budget(total), scratch).among(row).logit;
}

// Among the classes from top-k's floor up. Its ties may be most of the row, so they are not listed.
template <class T, class Real = Wide<T>>
Real top_p_floor_from(Real floor, LogitRow<T> row, const Settings& settings,
                      ListScratch<Real>& scratch) {
  const LogitList<Real> above = row.list(Side::kAbove, floor, scratch.next(row.size()));
  const int64_t ties = floor >= settings.deepest_with_mass(row.top()) ? row.ties(floor) : 0;
  const NucleusMass<Real> mass(
      row.top(), settings.temperature, row.size(),
      [&](const auto& coarse) { return above.total(coarse) + ties * coarse(floor); });
  const uint64_t listed = above.total(mass);
  const uint64_t budget = settings.top_p_budget(listed + ties * mass(floor));
  return listed < budget ? floor : Selection(mass, listed, budget, scratch).among(above).logit;
}

}  // namespace

template <class T>
Boundary<Wide<T>> kth_largest(LogitRow<T> row, int64_t k, FilterScratch<Wide<T>>& scratch) {
  using Real = Wide<T>;
  const int64_t tiles = row.row.tiles();
  if (k > tiles) return select_by_count(row, k, scratch);
  // At least k logits reach the k-th largest top, and fewer than k tiles hold any above it.
  Real* tops = scratch.next(row.size());
  for (int64_t tile = 0; tile < tiles; ++tile) tops[tile] = row.top_of(tile);
  const Real bound = select_by_count(LogitList<Real>{tops, tiles}, k, scratch).logit;
  const LogitList<Real> above = row.list(Side::kAbove, bound, scratch.next(row.size()));
  if (above.size() < k) return {bound, static_cast<uint64_t>(k - above.size())};
  return select_by_count(above, k, scratch);
}

template <class T>
KeptSet<Wide<T>> find_kept_set(const Context& context, Row<T> values, TileTops tops,
                               const Settings& settings, FilterScratch<Wide<T>>& scratch) {
  using Real = Wide<T>;
  const LogitRow<T> row{values, tops};
  if (settings.greedy()) return {row.top()};
  Real floor = -kLargest<Real>;
  if (settings.has_top_k(row.size())) {
    floor = max(floor, kth_largest(row, settings.top_k, scratch).logit);
    if (settings.has_top_p() && floor < row.top())
      floor = top_p_floor_from(floor, row, settings, scratch);
  } else if (settings.has_top_p()) {
    floor = top_p_floor(context, row, settings, scratch);
  }
  return {max(floor, settings.min_p_floor(row.top()))};
}

#define JAXFIX_INSTANTIATE(T)                                                                \
  template Boundary<Wide<T>> kth_largest(LogitRow<T>, int64_t, FilterScratch<Wide<T>>&);     \
  template KeptSet<Wide<T>> find_kept_set(const Context&, Row<T>, TileTops, const Settings&, \
                                          FilterScratch<Wide<T>>&)
JAXFIX_INSTANTIATE(Float16);
JAXFIX_INSTANTIATE(BFloat16);
JAXFIX_INSTANTIATE(float);
JAXFIX_INSTANTIATE(double);
#undef JAXFIX_INSTANTIATE

}  // namespace jaxfix::cpu
