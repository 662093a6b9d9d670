#pragma once

#include "core/base/lanes.h"

namespace jaxfix::cpu {

// So many logits are sorted outright, and a larger set is split by a sample of as many. The sort
// compares all pairs, which takes about a tenth of a microsecond with AVX-512.
inline constexpr int kSortedLogits = kVectorBytes == 0 ? 32 : 64;

// So many logits are tested at once, before any is looked at alone.
inline constexpr int kScreenedLogits = 32;

// How far past the boundary's likely place in the sample a pivot is taken, for a place `depth`
// from the nearer end. This is about 1.5 standard deviations: a miss costs only one more pass.
inline int pivot_margin(int depth) { return 2 + min(depth, kSortedLogits / 4) / 4; }

}  // namespace jaxfix::cpu
