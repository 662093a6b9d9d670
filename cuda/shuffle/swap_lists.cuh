// The result of sequential Fisher-Yates, with every step taken at once (Anderson, 1990).
//
// All targets are known up front. Step i outputs what its target holds by then: the target itself,
// unless an earlier step j swapped there, which left what position j held at step j. That in turn
// is j, unless an earlier step targeted j, and so on. Steps are stored plus one, so 0 means none.
#pragma once

#include "core/shuffle/shuffle.h"

namespace jaxfix::cuda {

// `heads` and `latest` start as zeros.
template <class Link>
struct SwapLists {
  uint32_t* heads;   // By slot: a list of the steps whose target falls there, in any order.
  uint32_t* latest;  // By position: the latest earlier step that targets it.
  Link* next;

  // Returns what the caller must store in next[step]. `is_step` is whether the target is the
  // position of a step. One that targets itself is never followed, so it may mark itself.
  __device__ __forceinline__ uint32_t add(uint32_t step, uint32_t slot, uint32_t target,
                                          bool is_step) const {
    if (is_step) atomicMax(latest + target, step + 1);
    return atomicExch(heads + slot, step + 1);
  }

  // The position whose first value `step` outputs, or -1 if that is its own target.
  template <class SameTarget>
  __device__ __forceinline__ int32_t origin(uint32_t step, uint32_t slot,
                                            SameTarget same_target) const {
    // As an unsigned difference from this step, earlier steps are largest, and the latest of them
    // the very largest.
    const uint32_t none = 0 - (step + 1);
    uint32_t best = none;
#pragma unroll 1
    for (uint32_t other = heads[slot]; other > 0; other = (next - 1)[other]) {
      if (same_target(other - 1)) best = max(best, other + none);
    }
    uint32_t found = best - none;
#pragma unroll 1
    for (uint32_t earlier = found; earlier > 0; earlier = latest[found - 1]) found = earlier;
    return static_cast<int32_t>(found - 1);
  }
};

}  // namespace jaxfix::cuda
