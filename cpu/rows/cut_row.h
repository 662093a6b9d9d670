// A row under a cutoff, in a form that spares a tile's loops any test of the index.
#pragma once

#include "core/sampling/cutoff.h"
#include "cpu/rows/tiles.h"

namespace jaxfix::cpu {

// A value of tile(i) is kept if it reaches floor_in(i).
template <class T>
struct CutRow : Row<T> {
  using Real = Wide<T>;

  Cutoff<Real> cutoff = {};
  const T* split_tile = nullptr;  // That of the last kept tie, with -inf for the later ones.

  Tile<T> tile(int64_t index) const {
    Tile<T> tile = Row<T>::tile(index);
    if (split_tile && index == cutoff.last / kTile) tile.values = split_tile;
    return tile;
  }

  Real floor_in(int64_t tile) const {
    if (tile * kTile <= cutoff.last) return cutoff.floor;
    return LogitScale<Real>::value(LogitScale<Real>::ordered_bits(cutoff.floor) + 1);
  }
};

// Puts -inf for the logits below `floor`.
template <class T>
void copy_from_floor(Tile<T> tile, Wide<T> floor, T* __restrict out) {
  const T absent = narrow<T>(-kInfinity<Wide<T>>);
  for (int i = 0; i < tile.size; ++i) {
    const T x = tile.values[i];
    if constexpr (std::is_class_v<T>) {  // A choice between structs does not vectorise.
      out[i].bits = widen(x) < floor ? absent.bits : x.bits;
    } else {
      out[i] = x < floor ? absent : x;
    }
  }
}

template <class T>
CutRow<T> cut_row(Row<T> row, Cutoff<Wide<T>> cutoff, Scratch<T>& scratch) {
  if (cutoff.last == kEveryTie) return {row, cutoff};
  CutRow<T> cut{row, cutoff};
  const int64_t index = cutoff.last / kTile;
  const int through = cutoff.last % kTile + 1;
  const Tile<T> tile = row.tile(index);
  T* split = scratch.reserve(tile.size);
  std::copy_n(tile.values, through, split);
  copy_from_floor<T>({tile.values + through, tile.size - through}, cut.floor_in(index + 1),
                     split + through);
  cut.split_tile = split;
  return cut;
}

}  // namespace jaxfix::cpu
