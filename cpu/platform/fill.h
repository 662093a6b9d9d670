#pragma once

#include <algorithm>

#include "core/base/platform.h"

namespace jaxfix::cpu {

// Sets out[start_of(i)] up to out[start_of(i + 1)] to i, for i in [begin, end). Repeats are mostly
// few, and always writing a few spares a branch that cannot be predicted. So what follows may be
// overwritten too, up to out[stop].
template <class Index, class StartOf>
JAXFIX_INLINE void fill_repeats(Index* out, int64_t begin, int64_t end, int64_t stop,
                                StartOf start_of) {
  constexpr int kUsual = 8;
  int64_t at = start_of(begin);
  for (int64_t index = begin; index < end; ++index) {
    const int64_t next = start_of(index + 1);
    if (JAXFIX_RARELY(next - at > kUsual || stop - at < kUsual)) {
      std::fill(out + at, out + next, index);
    } else {
      std::fill_n(out + at, kUsual, index);
    }
    at = next;
  }
}

}  // namespace jaxfix::cpu
