// Unbiased integers below a bound.
#pragma once

#include "core/ops/randperm.h"
#include "cpu/platform/random.h"

namespace jaxfix::cpu {

// Writes [begin, end) of the result, which may span rows.
inline void draw_bounded(const UniformCall& call, int64_t begin, int64_t end) {
  for (int64_t at = begin; at < end;) {
    const Stream stream = call.keys.stream(at / call.draws);
    int64_t draw = at % call.draws;
    WordReader words(stream, Purpose::kBounded, draw);
    for (; draw < call.draws && at < end; ++draw, ++at) {
      call.out.store(at, bounded64(stream, Purpose::kBounded, draw, call.n, words.next()));
    }
  }
}

}  // namespace jaxfix::cpu
