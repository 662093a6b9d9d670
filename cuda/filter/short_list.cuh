// A few logits in a block's shared memory, ranked by comparing all pairs.
#pragma once

#include "core/sampling/filters.h"
#include "cuda/collectives/thread_group.cuh"
#include "cuda/filter/plan.h"

namespace jaxfix::cuda {

// Keeps the classes above `floor`, and the first `ties` of those at it.
template <class Real>
struct Boundary {
  Real floor;
  uint32_t ties = kEveryTie;
};

// It must hold all the ties of any logit in it. The whole block calls these.
template <class Real>
class ShortList {
 public:
  __device__ ShortList(Block& block, const SearchLayout& memory)
      : block_(block),
        values_(shared_at<Real>(memory.short_values)),
        amounts_(shared_at<uint64_t>(memory.short_amounts)) {}

  __device__ static int capacity() { return min<int>(blockDim.x, kShortListCapacity); }

  // Takes the members among `count` logits, each with its amount, unless they are too many.
  template <class IsMember, class AmountOf>
  __device__ __forceinline__ bool fill(const Real* logits, int count, IsMember is_member,
                                       AmountOf amount_of) {
    __shared__ int size;
    if (threadIdx.x == 0) size = 0;
    block_.sync();
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      if (!is_member(logits[i])) continue;
      const int at = atomicAdd(&size, 1);
      if (at < capacity()) values_[at] = logits[i], amounts_[at] = amount_of(logits[i]);
    }
    block_.sync();
    return (size_ = size) <= capacity();
  }

  struct Entry {
    bool own;  // Each entry is one thread's. The other threads' amounts are 0.
    Real logit;
    uint64_t amount;
    uint64_t before;  // The amounts of those that rank before it.
  };

  // With `first_ties`, ties rank in the list's order. How many are kept does not depend on that.
  __device__ __forceinline__ Entry rank(bool first_ties) const {
    constexpr int kMostLaneBits = 3;
    const int lane_bits = min(__clz(size_ - 1) - __clz(blockDim.x) - 1, kMostLaneBits);
    const int lanes = 1 << max(lane_bits, 0), at = threadIdx.x >> max(lane_bits, 0);
    const int part = threadIdx.x & (lanes - 1);
    Entry entry{at < size_ && part == 0, values_[min(at, size_ - 1)], 0, 0};
    if (warp_id() * kWarp >= size_ * lanes) return entry;
    const int ties_end = first_ties ? at : 0;
#pragma unroll 4
    for (int other = part; other < size_; other += lanes) {
      const Real x = values_[other];
      if ((x > entry.logit) | ((x == entry.logit) & (other < ties_end)))
        entry.before += amounts_[other];
    }
#pragma unroll 1
    for (int step = 1; step < lanes; step *= 2)
      entry.before += __shfl_xor_sync(kAllLanes, entry.before, step);
    if (entry.own) entry.amount = amounts_[at];
    return entry;
  }

  __device__ __forceinline__ Boundary<Real> boundary(const Entry& entry, bool kept,
                                                     bool first_ties) const {
    using Scale = LogitScale<Real>;
    const Real own = entry.own && kept ? entry.logit : kLargest<Real>;
    const Real floor = Scale::value(block_.minimum(Scale::ordered_bits(own)));
    const bool tied = entry.own && entry.logit == floor;
    if (!first_ties || !__syncthreads_or(tied && !kept)) return {floor};
    return {floor, static_cast<uint32_t>(__syncthreads_count(tied && kept))};
  }

 private:
  Block& block_;
  Real* values_;
  uint64_t* amounts_;
  int size_ = 0;
};

}  // namespace jaxfix::cuda
