// Passes over one row of weights or logits. The loops are plain so that they vectorise.
#pragma once

#include <algorithm>

#include "core/sampling/masses.h"
#include "cpu/platform/context.h"

namespace jaxfix::cpu {

template <class T>
struct Tile {
  const T* values;
  int size;

  Tile(const T* row, int64_t classes, int64_t tile)
      : values(row + tile * kTile),
        size(static_cast<int>(std::min<int64_t>(kTile, classes - tile * kTile))) {}

  template <class Scale>
  JAXFIX_INLINE uint64_t top_rank() const {
    Bits<Wide<T>> top = 0;
    for (int i = 0; i < size; ++i) top = max(top, Scale::rank(widen(values[i])));
    return top;
  }
};

template <class Body>
void for_each_tile(const Context& context, int64_t classes, Body&& body) {
  parallel_for(context, ceil_div(classes, kTile), kGrain / kTile, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) body(tile);
  });
}

// Writes each tile's top rank, and returns the row's.
template <class Scale, class T>
uint64_t find_tops(const Context& context, const T* row, int64_t classes, uint64_t* tops) {
  for_each_tile(context, classes, [&](int64_t tile) {
    tops[tile] = Tile(row, classes, tile).template top_rank<Scale>();
  });
  return *std::max_element(tops, tops + ceil_div(classes, kTile));
}

}  // namespace jaxfix::cpu
