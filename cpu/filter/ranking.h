// A row's first classes, by logit and then by index.
#pragma once

#include <vector>

#include "core/ops/top_logprobs.h"
#include "cpu/filter/kept_set.h"

namespace jaxfix::cpu {

template <class Real>
struct RankedClass {
  Real logit;
  uint32_t index;

  bool operator<(const RankedClass& other) const {
    return ranks_before(logit, index, other.logit, other.index);
  }
};

// For a row with no fault, and 1 <= count <= classes. Only those classes are sorted.
template <class T, class Real = Wide<T>>
std::vector<RankedClass<Real>> first_classes(LogitRow<T> row, int64_t count,
                                             FilterScratch<Real>& scratch) {
  auto [floor, ties] = kth_largest(row, count, scratch);
  std::vector<RankedClass<Real>> ranked;
  ranked.reserve(count);
  for (int64_t index = 0; index < row.row.tiles(); ++index) {
    if (row.top_of(index) < floor || (row.top_of(index) == floor && ties == 0)) continue;
    const Tile<T> tile = row.row.tile(index);
    for (int first = 0; first < tile.size; first += kScreenedLogits) {
      const int end = min(first + kScreenedLogits, tile.size);
      int reaching = 0;
      for (int i = first; i < end; ++i) reaching += widen(tile.values[i]) >= floor;
      for (int i = first; reaching > 0 && i < end; ++i) {
        const Real x = widen(tile.values[i]);
        if (x < floor || (x == floor && ties == 0)) continue;
        ties -= x == floor;
        ranked.push_back({x, static_cast<uint32_t>(index * kTile + i)});
      }
    }
  }
  std::sort(ranked.begin(), ranked.end());
  return ranked;
}

}  // namespace jaxfix::cpu
