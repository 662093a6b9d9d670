// The random words of a row that makes one draw. They would hold that draw up for half a
// microsecond, so spare blocks of the pass before it make them.
#pragma once

#include "core/sampling/filters.h"
#include "cuda/platform/per_row.h"

namespace jaxfix::cuda {

// For each row, the draw's word and then those of any trials.
struct SingleDrawWords : PerRow<uint64_t> {
  uint32_t count = 0;
};

struct WordsToMake {
  Keys keys = {};
  SingleDrawWords words;

  // Out of line, so that the pass keeps its registers.
  JAXFIX_COLD void make(int64_t item, int64_t rows) const {
    const int64_t row = words.count == 1 ? item : item / (1 + kTrials);
    const int i = item - row * words.count;
    if (row >= rows) return;
    words.of(row)[i] =
        word64(keys.stream(row), i > 0 ? Purpose::kTrial : Purpose::kDraw, max(i - 1, 0));
  }
};

}  // namespace jaxfix::cuda
