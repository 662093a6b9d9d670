#pragma once

#include "cpu/draw/tuning.h"
#include "cpu/rows/masses.h"

namespace jaxfix::cpu {

// The class under a point of a row with no fault, from reading its tile again.
template <class T, bool kLog>
int64_t class_at(const WeighedRow<T, kLog>& weighed, uint64_t point) {
  const int64_t index = partition_point(int64_t{0}, weighed.row.tiles() - 1,
                                        [&](int64_t t) { return weighed.tile_ends[t] <= point; });
  const Tile<T> tile = weighed.row.tile(index);
  const auto mass_of = weighed.masses_in(index);
  const RowScale<ScaleFor<T, kLog>> scale(weighed.summary, weighed.temperature);
  const double factor = scale.factor(weighed.tops.ordered_tops[index]);
  const uint64_t offset = point - weighed.start_of(index);
  // A step's total vectorises and running sums do not, so only the point's step gets those.
  uint64_t masses[kSearchStep], before = 0;
  for (int first = 0;; first += kSearchStep) {
    const int size = min(kSearchStep, tile.size - first);
    uint64_t end = before;
    for (int i = 0; i < size; ++i) end += masses[i] = mass_of(tile.values[first + i]);
    if (first + size == tile.size || !ends_by(end, factor, offset)) {
      int passed = 0;
      for (int i = 0; i < size - 1; ++i) passed += ends_by(before += masses[i], factor, offset);
      return index * kTile + first + passed;
    }
    before = end;
  }
}

}  // namespace jaxfix::cpu
