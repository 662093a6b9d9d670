// One draw from each of many rows that fit in a tile. A row alone is one long chain of steps, which
// leaves a core idle, so a batch of rows takes each step together.
#pragma once

#include "core/ops/multinomial.h"
#include "cpu/platform/random.h"
#include "cpu/rows/tiles.h"

namespace jaxfix::cpu {

inline bool draws_once(const SampleCall& call) {
  return call.sharers * call.draws == 1 && call.method == Method::kIndependent;
}

inline bool draws_once_from_short_rows(const SampleCall& call) {
  return draws_once(call) && call.classes <= kTile && !call.filters;
}

template <class T, bool kLog>
void draw_from_short_rows(const SampleCall& call, int64_t begin, int64_t end) {
  using Scale = ScaleFor<T, kLog>;
  constexpr int kMostRows = 16, kRoom = 4 * kTile;
  const int classes = static_cast<int>(call.classes), stride = round_up(classes, 8);
  const int batch = std::min(kRoom / stride, kMostRows);
  FirstWords words(call.keys, Purpose::kDraw, end, [](int64_t row) { return row; });
  for (int64_t first = begin; first < end; first += batch) {
    const int count = static_cast<int>(std::min<int64_t>(end - first, batch));
    const auto tile = [&](int r) { return Tile(call.weights_of<T>(first + r), classes, 0); };
    uint64_t tops[kMostRows], points[kMostRows];
    const uint64_t* found[kMostRows];
    alignas(64) uint64_t ends[kRoom];
    for (int r = 0; r < count; ++r) tops[r] = tile(r).template top_rank<Scale>();
    for (int r = 0; r < count; ++r) {
      const Scale scale(Scale::value(tops[r]), Settings(call, first + r).temperature);
      const T* values = tile(r).values;
      uint64_t* __restrict masses = ends + r * stride;
      for (int i = 0; i < classes; ++i) masses[i] = to_mass(scale.relative(widen(values[i])));
    }
    for (int r = 0; r < count; ++r) {
      uint64_t* sums = ends + r * stride;
      uint64_t total = 0;
#pragma GCC unroll 4
      for (int i = 0; i < classes; ++i) sums[i] = total += sums[i];
      points[r] = multiply_high(Settings(call, first + r).word(words.at(first + r)), total);
      found[r] = sums;
    }
    for (int left = classes, half; (half = left / 2) > 0; left -= half) {
#pragma GCC unroll 4
      for (int r = 0; r < count; ++r) found[r] += half * (found[r][half - 1] <= points[r]);
    }
    for (int r = 0; r < count; ++r) {
      const uint64_t* sums = ends + r * stride;
      const Settings settings(call, first + r);
      const RowSummary row{tops[r], sums[classes - 1], 0, settings.fault<Scale>(tops[r])};
      const int64_t index = row.fault == Fault::kNone ? found[r] - sums : -1;
      store_draw<T>(call, first + r, first + r, 0, index, row, settings);
    }
  }
}

}  // namespace jaxfix::cpu
