// A thread group's histogram, asked one question: in which bin does a budget run out?
#pragma once

#include "cuda/collectives/thread_group.cuh"

namespace jaxfix::cuda {

// Atomic. Shared memory has no 64-bit add, and most amounts and sums leave the high word alone.
__device__ __forceinline__ void add_to(uint64_t& sum, uint64_t amount) {
  uint32_t* words = reinterpret_cast<uint32_t*>(&sum);
  const uint32_t high = (atomicAdd(words, static_cast<uint32_t>(amount)) + amount) >> 32;
  if (high != 0) atomicAdd(words + 1, high);
}

class Histogram {
 public:
  static constexpr int kBinsPerWarp = 2 * kWarp;

  __device__ static int size() { return block_warps() * kBinsPerWarp; }

  // `bins` is shared memory, free once the group has next synced after `find`. It syncs the block.
  __device__ explicit Histogram(uint64_t* bins) : bins_(bins) {
    reinterpret_cast<uint4*>(bins_)[threadIdx.x] = {};
    __syncthreads();
  }

  __device__ __forceinline__ void add(int bin, uint64_t amount) const {
    add_to(bins_[bin], amount);
  }

  // For counts, whose sums stay below 2^32.
  __device__ __forceinline__ void add_count(int bin, uint32_t count) const {
    atomicAdd(reinterpret_cast<uint32_t*>(bins_ + bin), count);
  }

  // The first bin at which the sum reaches the budget, or size() if none does. A `budget` of 0 is
  // first set to budget_of(the sum of all). The bins before are taken from it.
  template <class Group, class BudgetOf>
  __device__ __forceinline__ int find(Group& group, uint64_t& budget, BudgetOf budget_of) const {
    __shared__ int found_bin;
    __shared__ uint64_t found_budget;
    __syncthreads();
    // First among the warps' shares of the bins, and then within one share.
    const uint64_t* pair = bins_ + 2 * threadIdx.x;
    const uint64_t* share_sums = group.exchange(warp_sum(pair[0] + pair[1]));
    if (warp_id() == 0) {
      uint64_t sum = 0;
#pragma unroll 1
      for (int block = 0; block < group.blocks() && lane_id() < block_warps(); ++block) {
        sum += share_sums[block * block_warps() + lane_id()];
      }
      uint64_t left = budget > 0 ? budget : budget_of(warp_sum(sum));
      int bin = size();
      const int share = spend(sum, left);
      if (share < kWarp) {
        uint64_t even = 0, odd = 0;
#pragma unroll 4
        for (int block = 0; block < group.blocks(); ++block) {
          pair = group.in_block(bins_, block) + share * kBinsPerWarp + 2 * lane_id();
          even += pair[0], odd += pair[1];
        }
        const int lane = spend(even + odd, left);
        even = __shfl_sync(kAllLanes, even, lane);
        bin = share * kBinsPerWarp + 2 * lane + (even < left);
        if (even < left) left -= even;
      }
      if (lane_id() == 0) found_bin = bin, found_budget = left;
    }
    __syncthreads();
    budget = found_budget;
    return found_bin;
  }

  template <class Group>
  __device__ __forceinline__ int find(Group& group, uint64_t budget) const {
    return find(group, budget, [](uint64_t) { return 1; });
  }

 private:
  // The first lane at which the lanes' amounts reach `left`, or 32. Takes those before from it.
  __device__ static int spend(uint64_t amount, uint64_t& left) {
    const uint64_t through = group_scan(amount);
    const int lane = __popc(__ballot_sync(kAllLanes, through < left));
    if (lane > 0) left -= __shfl_sync(kAllLanes, through, lane - 1);
    return lane;
  }

  uint64_t* bins_;
};

}  // namespace jaxfix::cuda
