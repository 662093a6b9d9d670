#include "cpu/filter/filters.h"

#include <functional>
#include <numeric>
#include <vector>

#include "cpu/rows/tiles.h"

namespace jaxfix::cpu {
namespace {

// The logits from `floor` up, skipping the tiles that have none.
template <class T>
std::vector<Wide<T>> collect(const T* logits, int64_t classes, const std::vector<uint64_t>& tops,
                             Wide<T> floor) {
  std::vector<Wide<T>> kept;
  Wide<T> found[kTile];
  for (size_t index = 0; index < tops.size(); ++index) {
    if (LogitScale<Wide<T>>::value(tops[index]) < floor) continue;
    const Tile tile(logits, classes, index);
    int count = 0;
    for (int i = 0; i < tile.size; ++i) {
      found[count] = widen(tile.values[i]);
      count += widen(tile.values[i]) >= floor;
    }
    kept.insert(kept.end(), found, found + count);
  }
  return kept;
}

// Leaves the k largest values first.
template <class Value>
Value kth_largest(std::vector<Value>& values, int64_t k) {
  std::nth_element(values.begin(), values.begin() + (k - 1), values.end(), std::greater<>());
  return values[k - 1];
}

// A histogram of mass finds the boundary's bin, and only that bin is sorted.
template <class Real>
Real top_p_floor(std::vector<Real>& survivors, Real top, int64_t classes,
                 const Settings& settings) {
  const NucleusMass<Real> mass(top, settings.temperature, classes, [&](const auto& coarse) {
    uint64_t total = 0;
    for (const Real x : survivors) total += coarse(x);
    return total;
  });
  const int64_t count = survivors.size();
  const int bin_count = static_cast<int>(std::clamp<int64_t>(count / 8, 2, 2048));
  const Bins<Real> bins(settings.top_p_reach(top, classes), top, bin_count);
  std::vector<uint64_t> histogram(bin_count);
  for (int64_t index = 0; index < ceil_div(count, kTile); ++index) {
    const Tile tile(survivors.data(), count, index);
    uint64_t masses[kTile];
    int places[kTile];
    for (int i = 0; i < tile.size; ++i) masses[i] = mass(tile.values[i]);
    for (int i = 0; i < tile.size; ++i) places[i] = bins(tile.values[i]);
    for (int i = 0; i < tile.size; ++i) histogram[places[i]] += masses[i];
  }

  const uint64_t budget =
      settings.top_p_budget(std::accumulate(histogram.begin(), histogram.end(), uint64_t{0}));
  uint64_t above = 0;
  int boundary = 0;
  while (above + histogram[boundary] < budget) above += histogram[boundary++];
  const auto end = std::remove_if(survivors.begin(), survivors.end(),
                                  [&](Real x) { return bins(x) != boundary; });
  std::sort(survivors.begin(), end, std::greater<>());
  return *std::find_if(survivors.begin(), end,
                       [&](Real x) { return (above += mass(x)) >= budget; });
}

}  // namespace

template <class T>
Wide<T> filter_floor(const Context& context, const T* logits, int64_t classes,
                     const Settings& settings) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  std::vector<uint64_t> tops(ceil_div(classes, kTile));
  const uint64_t top_rank = find_tops<Scale>(context, logits, classes, tops.data());
  if (settings.fault<Scale>(top_rank) != Fault::kNone || settings.greedy()) return Scale::kAbsent;
  const Real top = Scale::value(top_rank);

  const bool has_top_k = settings.has_top_k(classes);
  const size_t k = settings.top_k;
  Real floor = -kLargest<Real>;
  if (has_top_k && k <= tops.size()) {
    std::vector<uint64_t> order = tops;  // At least k logits reach the k-th largest of these.
    floor = max(floor, Scale::value(kth_largest(order, k)));
  }
  if (floor < top && (has_top_k || settings.has_top_p())) {
    std::vector<Real> survivors = collect(logits, classes, tops, floor);
    if (has_top_k && k < survivors.size()) {
      floor = kth_largest(survivors, k);
      survivors.erase(
          std::remove_if(survivors.begin() + k, survivors.end(), [&](Real x) { return x < floor; }),
          survivors.end());
    }
    if (settings.has_top_p()) floor = top_p_floor(survivors, top, classes, settings);
  }
  return max(floor, settings.min_p_floor(top));
}

template float filter_floor(const Context&, const Float16*, int64_t, const Settings&);
template float filter_floor(const Context&, const BFloat16*, int64_t, const Settings&);
template float filter_floor(const Context&, const float*, int64_t, const Settings&);
template double filter_floor(const Context&, const double*, int64_t, const Settings&);

}  // namespace jaxfix::cpu
