// A weight table: rows of weights or logits, kept with the sums of core/sampling/masses.h.
//
// Users save these arrays, so their layout and values never change: see docs/tables.md. A
// tile's record and its runs' ends depend on that tile alone, so an update redoes the tiles that it
// touches and scans the records again, and leaves what a fresh build would.
#pragma once

#include "core/sampling/masses.h"

namespace jaxfix {

inline constexpr int kTileRuns = kTile / kRun;

// The 32-bit words that each array has for a row.
struct TableWords {
  int64_t run_ends;   // On their tile's scale. Runs past the row's end repeat the last.
  int64_t tiles;      // Each a TileRecord, with its mass on its own scale.
  int64_t tile_ends;  // On the row's scale.
  int64_t scale;      // The row's shift, then the ordered bits of its top.

  JAXFIX_INLINE TableWords(int64_t classes, bool float64) {
    const int64_t count = ceil_div(classes, kTile);
    run_ends = 2 * kTileRuns * count, tiles = 4 * count, tile_ends = 2 * count;
    scale = float64 ? 3 : 2;
  }
};

// One row's sums. `Word` is const uint32_t to read them, and uint32_t to write.
template <class Word>
struct RowSums {
  template <class T>
  using Like = std::conditional_t<std::is_const_v<Word>, const T, T>;

  Like<uint64_t>* run_ends;
  Like<TileRecord>* tiles;
  Like<uint64_t>* tile_ends;
  Word* scale;

  template <class Scale>
  JAXFIX_INLINE void store(const RowSummary& row) const {
    scale[0] = row.shift, scale[1] = static_cast<uint32_t>(row.ordered_top);
    if (sizeof(typename Scale::Real) == 8) scale[2] = static_cast<uint32_t>(row.ordered_top >> 32);
  }

  template <class Scale>
  JAXFIX_INLINE RowSummary summary(uint32_t tile_count) const {
    const uint64_t top = join_words(scale[1], sizeof(typename Scale::Real) == 8 ? scale[2] : 0);
    return {top, tile_ends[tile_count - 1], static_cast<int>(scale[0] % 64), fault_of<Scale>(top)};
  }
};

// A table as operands. `distributions` counts the result's rows.
struct TableRows : WeightRows {
  Operand run_ends, tiles, tile_ends, scale;

  JAXFIX_INLINE RowSums<const uint32_t> sums_of(int64_t row) const {
    const TableWords words(classes, dtype == DType::kF64);
    const auto at = [row](const Operand& array, int64_t size) -> const void* {
      return array.as<uint32_t>() + array.rows(row) * size;
    };
    return {static_cast<const uint64_t*>(at(run_ends, words.run_ends)),
            static_cast<const TileRecord*>(at(tiles, words.tiles)),
            static_cast<const uint64_t*>(at(tile_ends, words.tile_ends)),
            static_cast<const uint32_t*>(at(scale, words.scale))};
  }
};

// Weights, and the sums that are to be written for them.
struct TableResult : WeightRows {
  RowSums<uint32_t> first_row;

  JAXFIX_INLINE RowSums<uint32_t> sums_of(int64_t row) const {
    const TableWords words(classes, dtype == DType::kF64);
    return {first_row.run_ends + row * (words.run_ends / 2),
            first_row.tiles + row * (words.tiles / 4),
            first_row.tile_ends + row * (words.tile_ends / 2), first_row.scale + row * words.scale};
  }
};

// Devices differ in the NaN that their arithmetic gives, so every NaN is stored as all ones.
template <class Scale, class Real>
JAXFIX_INLINE Bits<Real> stored_ordered_bits(Real x) {
  return Scale::ordered_bits(x) | (0 - Bits<Real>{x != x});
}

// A bad tile's masses, and a bad row's ends, are stored as 0.
template <class Scale>
JAXFIX_INLINE bool has_mass(uint64_t ordered_top) {
  return fault_of<Scale>(ordered_top) == Fault::kNone;
}

// A record as it was stored, or if it is corrupt one that cannot overflow.
template <class Scale>
JAXFIX_INLINE TileRecord in_range(const TileRecord& stored) {
  constexpr uint64_t kMostMass = uint64_t{2 * kTile} << kMassBits;
  return {min(stored.mass, kMostMass), static_cast<Bits<typename Scale::Real>>(stored.ordered_top)};
}

// An int32 or int64 operand that names `count` classes in each row.
struct ClassList {
  Operand indices;
  bool wide;
  int64_t count;

  JAXFIX_INLINE int64_t start_of(int64_t row) const { return indices.rows(row) * count; }

  // -1 for an index outside the row.
  JAXFIX_INLINE int32_t at(int64_t position, int64_t classes) const {
    const int64_t index = wide ? indices.as<int64_t>()[position] : indices.as<int32_t>()[position];
    return index >= 0 && index < classes ? static_cast<int32_t>(index) : -1;
  }
};

}  // namespace jaxfix
