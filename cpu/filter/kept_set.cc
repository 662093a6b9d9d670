#include "cpu/filter/kept_set.h"

namespace jaxfix::cpu {
namespace {

template <class Candidates, class Real>
Boundary<Real> select_by_count(const Candidates& candidates, int64_t k,
                               ListScratch<Real>& scratch) {
  return Selection<Real, CountMeasure>({}, candidates.size(), k, scratch).among(candidates);
}

// The least logit that a filter keeps, and how many of its ties if they are ranked by index.
template <class Real>
struct Floor {
  Real logit;
  uint64_t ties;
};

template <class Real>
Floor<Real> floor_at(Boundary<Real> boundary, const NucleusMass<Real>& mass) {
  return {boundary.logit, ties_within(boundary.budget_left, 0, mass(boundary.logit))};
}

// Among all the classes.
template <class T, class Real = Wide<T>>
Floor<Real> top_p_floor(const Context& context, LogitRow<T> row, const Settings& settings,
                        ListScratch<Real>& scratch) {
  const auto total_of = [&](const NucleusMass<Real>& mass) {
    return row.total(context, mass, settings.deepest_with_mass(row.top()));
  };
  const NucleusMass<Real> mass(row.top(), settings.temperature, row.size(), total_of);
  const uint64_t total = total_of(mass);
  return floor_at(Selection(mass, total, settings.top_p_budget(total), scratch).among(row), mass);
}

// Among the classes from top-k's floor up. Its ties may be most of the row, so they are not listed.
template <class T, class Real = Wide<T>>
Floor<Real> top_p_floor_from(Floor<Real> top_k, LogitRow<T> row, const Settings& settings,
                             ListScratch<Real>& scratch) {
  const Real floor = top_k.logit;
  const LogitList<Real> above = row.list(Side::kAbove, floor, scratch.next(row.size()));
  const uint64_t ties = floor < settings.deepest_with_mass(row.top()) ? 0
                        : settings.first_ties                         ? top_k.ties
                                                                      : row.ties(floor);
  const NucleusMass<Real> mass(
      row.top(), settings.temperature, row.size(),
      [&](const auto& coarse) { return above.total(coarse) + ties * coarse(floor); });
  const uint64_t listed = above.total(mass);
  const uint64_t budget = settings.top_p_budget(listed + ties * mass(floor));
  if (listed < budget) return floor_at<Real>({floor, budget - listed}, mass);
  return floor_at(Selection(mass, listed, budget, scratch).among(above), mass);
}

template <class T, class Real = Wide<T>>
Floor<Real> top_k_top_p_floor(LogitRow<T> row, const Settings& settings,
                              ListScratch<Real>& scratch) {
  const auto [logit, ties] = kth_largest(row, settings.top_k, scratch);
  const Floor<Real> top_k{logit, ties};
  const bool settled = !settings.has_top_p() || (logit == row.top() && !settings.first_ties);
  return settled ? top_k : top_p_floor_from(top_k, row, settings, scratch);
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
Cutoff<Wide<T>> find_kept_set(const Context& context, Row<T> values, TileTops tops,
                              const Settings& settings, FilterScratch<Wide<T>>& scratch) {
  using Real = Wide<T>;
  const LogitRow<T> row{values, tops};
  if (settings.greedy()) return {row.top(), row.nth_tie(row.top(), 1)};
  const Real least = settings.min_p_floor(row.top());
  const bool has_top_k = settings.has_top_k(row.size());
  if (!has_top_k && !settings.has_top_p()) return {least};
  const Floor<Real> floor = has_top_k ? top_k_top_p_floor(row, settings, scratch)
                                      : top_p_floor(context, row, settings, scratch);
  if (floor.logit < least) return {least};
  return {floor.logit, settings.first_ties ? row.nth_tie(floor.logit, floor.ties) : kEveryTie};
}

#define JAXFIX_INSTANTIATE(T)                                                               \
  template Boundary<Wide<T>> kth_largest(LogitRow<T>, int64_t, FilterScratch<Wide<T>>&);    \
  template Cutoff<Wide<T>> find_kept_set(const Context&, Row<T>, TileTops, const Settings&, \
                                         FilterScratch<Wide<T>>&)
JAXFIX_INSTANTIATE(Float16);
JAXFIX_INSTANTIATE(BFloat16);
JAXFIX_INSTANTIATE(float);
JAXFIX_INSTANTIATE(double);
#undef JAXFIX_INSTANTIATE

}  // namespace jaxfix::cpu
