// One row of weights or logits, and the tops of its tiles. The loops are plain so that they
// vectorise.
#pragma once

#include <algorithm>
#include <limits>

#include "core/sampling/masses.h"
#include "cpu/platform/context.h"
#include "cpu/platform/scratch.h"

namespace jaxfix::cpu {

// Loops over a tile take so many classes at a time, which is a few registers.
inline constexpr int kTileStep = 64;

// Asks for `count` values some way past values[first], so that they arrive during the arithmetic.
// They may be another row's, or not exist.
template <class T>
JAXFIX_INLINE void prefetch_past(const T* values, int first, int count) {
  constexpr uintptr_t kCacheLine = 64, kBytesAhead = 4096;
  const uintptr_t start = reinterpret_cast<uintptr_t>(values) + first * sizeof(T) + kBytesAhead;
  for (uintptr_t byte = 0; byte < count * sizeof(T); byte += kCacheLine)
    __builtin_prefetch(reinterpret_cast<const void*>(start + byte));
}

template <class Scale, class T>
JAXFIX_INLINE uint64_t ordered_top_of(const T* values, int size) {
  Bits<Wide<T>> top = 0;
  for (int i = 0; i < size; ++i) top = max(top, Scale::ordered_bits(widen(values[i])));
  return top;
}

// The same for kTile logits, by a cheaper maximum of floats. That loses a NaN, which their sum does
// not. Infinities of both signs make the sum NaN too, so it only prompts a second look.
template <class T>
JAXFIX_INLINE uint64_t ordered_top_of_whole_tile(const T* logits) {
  using Scale = LogitScale<Wide<T>>;
  Wide<T> tops[kTileStep], sums[kTileStep];
  for (int i = 0; i < kTileStep; ++i) tops[i] = sums[i] = widen(logits[i]);
  for (int first = kTileStep; first < kTile; first += kTileStep) {
#pragma GCC unroll 4
    for (int i = 0; i < kTileStep; ++i) {
      tops[i] = max(tops[i], widen(logits[first + i]));
      sums[i] += widen(logits[first + i]);
    }
  }
  for (int i = 0; i < kTileStep; ++i) tops[i] = sums[i] == sums[i] ? tops[i] : sums[i];
  const uint64_t top = ordered_top_of<Scale>(tops, kTileStep);
  return JAXFIX_RARELY(fault_of<Scale>(top) == Fault::kNaN) ? ordered_top_of<Scale>(logits, kTile)
                                                            : top;
}

template <class T>
JAXFIX_INLINE uint32_t count_equal(const T* values, int64_t size, Wide<T> x) {
  uint32_t count = 0;
  for (int64_t i = 0; i < size; ++i) count += widen(values[i]) == x;
  return count;
}

// A Scale that multiplies no subnormal weight. A softmax leaves many, and Intel's cores are slow at
// those. Under a usual top they have no mass, and are raised to a normal weight that has none
// either. Under a tiny one, the whole tile is lifted by a power of two.
template <class Scale>
class TileScale {
  using Real = typename Scale::Real;
  static constexpr Real kLeastNormal = std::numeric_limits<Real>::min();
  static constexpr int kMasslessOctaves = kMassBits + 3, kLiftOctaves = 64;

 public:
  JAXFIX_INLINE TileScale(uint64_t ordered_top, float temperature)
      : top_(Scale::value(ordered_top)),
        tiny_(!Scale::kLog && top_ < kLeastNormal * power_of_two<Real>(kMasslessOctaves)),
        scale_(tiny_ ? lifted(top_) : top_, temperature),
        massless_(tiny_ ? 0 : top_ * power_of_two<Real>(-kMasslessOctaves)) {}

  JAXFIX_INLINE float relative(Real x) const {
    if constexpr (Scale::kLog) return scale_.relative(x);
    return scale_.relative(tiny_ ? lifted(x) : max(x, massless_));
  }

 private:
  // |x| 2^kLiftOctaves. Adding to a subnormal's exponent gives it a leading bit, which the second
  // form takes off again.
  JAXFIX_INLINE static Real lifted(Real x) {
    const Real y =
        bit_cast<Real>(to_bits(abs(x)) + (Bits<Real>{kLiftOctaves} << kFractionBits<Real>));
    return min(y, y + y - kLeastNormal * power_of_two<Real>(kLiftOctaves));
  }

  Real top_;
  bool tiny_;
  Scale scale_;
  Real massless_;
};

template <class T>
struct Tile {
  const T* values;
  int size;

  template <class Scale>
  JAXFIX_INLINE uint64_t ordered_top() const {
    if constexpr (Scale::kLog) {
      if (size == kTile) return ordered_top_of_whole_tile(values);
    }
    return ordered_top_of<Scale>(values, size);
  }
};

template <class T>
struct Row {
  const T* values;
  int64_t classes;

  int64_t tiles() const { return ceil_div(classes, kTile); }

  Tile<T> tile(int64_t index) const {
    return {values + index * kTile, static_cast<int>(min<int64_t>(kTile, classes - index * kTile))};
  }
};

// For rows that have no mask.
template <class T>
Row<T> row_of(const WeightRows& rows, int64_t distribution) {
  return {rows.view<T>(distribution).stored, rows.classes};
}

template <class Body>
void for_each_tile(const Context& context, int64_t classes, Body&& body) {
  parallel_for(context, ceil_div(classes, kTile), kGrain / kTile, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) body(tile);
  });
}

// A masked row is written out once, so that its several passes stay plain loops.
template <class T>
Row<T> row_of(const Context& context, const WeightRows& rows, int64_t distribution,
              Scratch<T>& scratch) {
  if (!rows.mask.data) return row_of<T>(rows, distribution);
  const auto view = rows.view<Masked<T>>(distribution);
  using Word = std::conditional_t<sizeof(T) == 2, uint16_t, Bits<Wide<T>>>;
  const Word absent = bit_cast<Word>(narrow<T>(-kInfinity<Wide<T>>));
  T* masked = scratch.reserve(rows.classes);
  for_each_tile(context, rows.classes, [&](int64_t tile) {
    const int64_t end = min(rows.classes, (tile + 1) * kTile);
    for (int64_t first = tile * kTile; first < end; first += kMaskWordBits) {
      const uint32_t bits = view.mask[first / kMaskWordBits];
      const auto copy = [&](int count) {
        Word words[kMaskWordBits];
        memcpy(words, &view.stored[first].value, count * sizeof(T));
        for (int i = 0; i < count; ++i) words[i] = bits >> i & 1 ? words[i] : absent;
        memcpy(masked + first, words, count * sizeof(T));
      };
      end - first >= kMaskWordBits ? copy(kMaskWordBits) : copy(end - first);
    }
  });
  return {masked, rows.classes};
}

// The ordered bits of the largest value in each tile, and in the row. The row's tell its fault.
struct TileTops {
  const uint64_t* ordered_tops;
  uint64_t ordered_top;
};

template <class Scale, class T>
TileTops find_tops(const Context& context, Row<T> row, Scratch<uint64_t>& scratch) {
  uint64_t* ordered_tops = scratch.reserve(row.tiles());
  for_each_tile(context, row.classes, [&](int64_t tile) {
    ordered_tops[tile] = row.tile(tile).template ordered_top<Scale>();
  });
  return {ordered_tops, *std::max_element(ordered_tops, ordered_tops + row.tiles())};
}

}  // namespace jaxfix::cpu
