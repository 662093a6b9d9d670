// The first steps of Fisher-Yates, on an array that exists only where it has been swapped.
#pragma once

#include <algorithm>
#include <utility>

#include "core/shuffle/shuffle.h"
#include "cpu/platform/scratch.h"
#include "cpu/shuffle/tuning.h"

namespace jaxfix::cpu {

// A slot of a hash table, for a position past the draws. Position 0 marks a free one.
template <class Index>
struct MovedValue {
  Index position;
  Index value;
};

template <class Index>
void shuffle_prefix(const Stream& stream, int64_t n, int64_t draws, Index* out,
                    Scratch<MovedValue<Index>>& scratch) {
  const uint64_t slots = kSlotsPerDraw * draws;
  MovedValue<Index>* moved = scratch.reserve(slots);
  std::fill_n(moved, slots, MovedValue<Index>{});
  for (int64_t i = 0; i < draws; ++i) out[i] = static_cast<Index>(i);
  for (int64_t step = 0; step < draws; ++step) {
    const auto target = static_cast<Index>(partial_swap_target(stream, step, n));
    if (target < static_cast<uint64_t>(draws)) {
      std::swap(out[step], out[target]);
      continue;
    }
    uint64_t slot = slot_of(target, slots);
    while (moved[slot].position != 0 && moved[slot].position != target) {
      slot = slot + 1 < slots ? slot + 1 : 0;
    }
    if (moved[slot].position == 0) moved[slot] = {target, target};
    std::swap(out[step], moved[slot].value);
  }
}

}  // namespace jaxfix::cpu
