// What a rejection leaves of the target's probabilities, and the draw from that.
#pragma once

#include <numeric>

#include "cpu/filter/model_row.h"

namespace jaxfix::cpu {

// Takes a draft model's probabilities from the target's, or else a certain token, or nothing.
struct Residual {
  int64_t classes;
  const ModelRow& target;
  const ModelRow* draft = nullptr;
  int64_t certain_token = -1;

  // Returns their sum.
  uint64_t write_masses(int64_t tile, uint64_t* __restrict masses) const {
    const int64_t first = tile * kTile;
    const int size = static_cast<int>(min<int64_t>(kTile, classes - first));
    float left[kTile], taken[kTile];
    target.write_probabilities(first, size, left);
    if (draft) {
      draft->write_probabilities(first, size, taken);
    } else {
      for (int i = 0; i < size; ++i) taken[i] = first + i == certain_token ? kCertain : 0;
    }
    uint64_t sum = 0;
    for (int i = 0; i < size; ++i) sum += masses[i] = residual_mass(left[i], taken[i]);
    return sum;
  }

  // The class under `point_of(total)`, or none if no mass is left.
  template <class PointOf>
  std::optional<int64_t> draw(const Context& context, PointOf point_of,
                              Scratch<uint64_t>& scratch) const {
    const int64_t tiles = ceil_div(classes, kTile);
    uint64_t* sums = scratch.reserve(tiles);
    for_each_tile(context, classes, [&](int64_t tile) {
      uint64_t masses[kTile];
      sums[tile] = target.has_mass_in(tile) ? write_masses(tile, masses) : 0;
    });
    const uint64_t total = std::accumulate(sums, sums + tiles, uint64_t{0});
    if (total == 0) return std::nullopt;
    uint64_t point = point_of(total), masses[kTile];
    const auto find = [&](const uint64_t* lengths) {
      int64_t at = 0;
      for (; lengths[at] <= point; ++at) point -= lengths[at];
      return at;
    };
    const int64_t tile = find(sums);
    write_masses(tile, masses);
    return tile * kTile + find(masses);
  }
};

}  // namespace jaxfix::cpu
