// The logits among which a filter's boundary lies: a whole row at first, and then shorter lists.
#pragma once

#include <atomic>

#include "core/sampling/cutoff.h"
#include "cpu/platform/compress.h"
#include "cpu/rows/tiles.h"

namespace jaxfix::cpu {

// Strictly so: a pivot's ties are on neither side.
enum class Side { kAbove, kBelow };

template <class T, class Measure>
JAXFIX_INLINE uint64_t sum_measures(const T* values, int64_t size, const Measure measure) {
  uint64_t sum = 0;
  for (int64_t i = 0; i < size; ++i) sum += measure(widen(values[i]));
  return sum;
}

template <class Real>
struct LogitList {
  const Real* values;
  int64_t count;

  int64_t size() const { return count; }
  Real operator[](int64_t i) const { return values[i]; }
  int64_t ties(Real x) const { return count_equal(values, count, x); }

  template <class Measure>
  uint64_t total(const Measure& measure) const {
    return sum_measures(values, count, measure);
  }

  // `out` has room for size().
  LogitList list(Side side, Real pivot, Real* out) const {
    return {out, side == Side::kAbove
                     ? copy_passing(values, count, out, [=](auto x) { return x > pivot; })
                     : copy_passing(values, count, out, [=](auto x) { return x < pivot; })};
  }
};

// A row with no fault. Its tops spare each pass the tiles that lie too low.
template <class T>
struct LogitRow {
  using Real = Wide<T>;

  Row<T> row;
  TileTops tops;

  int64_t size() const { return row.classes; }
  Real operator[](int64_t i) const { return widen(row.values[i]); }
  Real top() const { return LogitScale<Real>::value(tops.ordered_top); }
  Real top_of(int64_t tile) const { return LogitScale<Real>::value(tops.ordered_tops[tile]); }

  int64_t ties(Real x) const {
    int64_t count = 0;
    for (int64_t index = 0; index < row.tiles(); ++index) {
      const Tile<T> tile = row.tile(index);
      if (top_of(index) >= x) count += count_equal(tile.values, tile.size, x);
    }
    return count;
  }

  // The index of the n-th logit that equals x, from 1, or kEveryTie if there are fewer.
  uint32_t nth_tie(Real x, uint64_t n) const {
    for (int64_t index = 0; index < row.tiles(); ++index) {
      const Tile<T> tile = row.tile(index);
      const uint32_t count = top_of(index) >= x ? count_equal(tile.values, tile.size, x) : 0;
      if (count >= n) {
        int i = 0;
        while ((n -= widen(tile.values[i]) == x) > 0) ++i;
        return index * kTile + i;
      }
      n -= count;
    }
    return kEveryTie;
  }

  // For a measure that is 0 below `deepest`.
  template <class Measure>
  uint64_t total(const Context& context, const Measure& measure, Real deepest) const {
    std::atomic<uint64_t> all{0};
    parallel_for(context, row.tiles(), kGrain / kTile, [&](int64_t begin, int64_t end) {
      uint64_t sum = 0;
      for (int64_t index = begin; index < end; ++index) {
        const Tile<T> tile = row.tile(index);
        if (top_of(index) >= deepest) sum += sum_measures(tile.values, tile.size, measure);
      }
      all += sum;
    });
    return all;
  }

  LogitList<Real> list(Side side, Real pivot, Real* out) const {
    int64_t count = 0;
    for (int64_t index = 0; index < row.tiles(); ++index) {
      if (side == Side::kAbove && top_of(index) <= pivot) continue;
      const Tile<T> tile = row.tile(index);
      if constexpr (std::is_same_v<T, Real>) {
        count += LogitList<Real>{tile.values, tile.size}.list(side, pivot, out + count).count;
      } else {
        Real wide[kTile];
        for (int i = 0; i < tile.size; ++i) wide[i] = widen(tile.values[i]);
        count += LogitList<Real>{wide, tile.size}.list(side, pivot, out + count).count;
      }
    }
    return {out, count};
  }
};

}  // namespace jaxfix::cpu
