// Sums, maxima and scans over a thread group: a block, or on Hopper a cluster of blocks.
//
// CUB's block collectives fix the block's size at compile time and stop at its edge. Plans choose
// both the size and the cluster at run time.
#pragma once

#include "cuda/collectives/warp.cuh"

namespace jaxfix::cuda {

// Clusters need Hopper, and code compiled for it. Without them a group is one block, with the same
// results.
#if __CUDA_ARCH__ >= 900
__device__ inline int cluster_blocks() { return __clusterSizeInBlocks(); }
__device__ inline int block_in_cluster() { return __clusterRelativeBlockRank(); }
__device__ inline int64_t cluster_id() { return __clusterIdx().x; }
#else
__device__ inline int cluster_blocks() { return 1; }
__device__ inline int block_in_cluster() { return 0; }
__device__ inline int64_t cluster_id() { return blockIdx.x; }
#endif

// Every thread of the group must construct it, and then make the same calls in the same order.
template <int kMaxBlocks = 1>
class ThreadGroup {
 public:
  __device__ ThreadGroup() {
    __shared__ uint64_t slots[2 * kSlots];
    slots_ = slots;
    if (blocks() > 1) meet();  // A block's memory may be written only once it has started.
  }

  __device__ int blocks() const { return kMaxBlocks == 1 ? 1 : blocks_; }
  __device__ int block() const { return kMaxBlocks == 1 ? 0 : block_in_cluster(); }
  __device__ int warps() const { return blocks() * block_warps(); }
  __device__ int warp() const { return block() * block_warps() + warp_id(); }

  // Where another block of the group keeps this shared variable.
  template <class T>
  __device__ T* in_block(T* shared, [[maybe_unused]] int other) const {
#if __CUDA_ARCH__ >= 900
    if (blocks() > 1) return static_cast<T*>(__cluster_map_shared_rank(shared, other));
#endif
    return shared;
  }

  __device__ void sync() const {
    if (blocks() == 1) return __syncthreads();
#if __CUDA_ARCH__ >= 900
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
#endif
  }

  // The first block goes on as the whole group, and the others end here.
  __device__ void shrink_to_first_block() {
    if (blocks() == 1) return;
    meet();
    if (block() > 0) asm volatile("exit;");
    blocks_ = 1;
  }

  // Takes one value from each warp and shows all of them, until the exchange after next. It syncs.
  __device__ const uint64_t* exchange(uint64_t of_warp) {
    uint64_t* slots = slots_ + (parity_ ^= kSlots);
    if (lane_id() < blocks()) in_block(slots, lane_id())[warp()] = of_warp;
    sync();
    return slots;
  }

  template <class Word>
  __device__ Word maximum(Word x) {
    const uint64_t* all = exchange(group_max(x));
    Word top = 0;
    for_each_slot(warps(), [&](int i) { top = max(top, static_cast<Word>(all[i])); });
    return group_max(top);
  }

  template <class Word>
  __device__ Word minimum(Word x) {
    return ~maximum<Word>(~x);
  }

  __device__ uint64_t sum(uint64_t x) {
    return sum_of_first<uint64_t>(exchange(warp_sum(x)), warps());
  }

  template <class Value>
  struct Scanned {
    Value before;
    Value total;
  };

  // Over one value from each warp.
  template <class Value>
  __device__ __forceinline__ Scanned<Value> scan_warps(Value of_warp) {
    const uint64_t* all = exchange(of_warp);
    return {sum_of_first<Value>(all, warp()), sum_of_first<Value>(all, warps())};
  }

  // Over one value from each thread.
  template <class Value>
  __device__ __forceinline__ Scanned<Value> scan(Value value) {
    const Value through = group_scan(value);
    const Scanned<Value> sums = scan_warps(__shfl_sync(kAllLanes, through, kWarp - 1));
    return {sums.before + through - value, sums.total};
  }

  // Calls store(i, the sum of load(0) to load(i - 1), load(i)) for i < count, and returns the sum
  // of all. `store` may overwrite what `load(i)` read. It does not sync afterwards.
  template <class Load, class Store>
  __device__ __forceinline__ auto scan(uint32_t count, Load load, Store store) {
    using Value = decltype(load(0));
    const uint32_t threads = warps() * kWarp, thread = warp() * kWarp + lane_id();
    constexpr int kMostItemsPerThread = 4;
    if (count <= kMostItemsPerThread * threads) {
      // Each thread has a few neighbouring items in registers, and all are scanned at once.
      const uint32_t items = count <= threads ? 1 : count <= 2 * threads ? 2 : kMostItemsPerThread;
      const uint32_t first = thread * items, end = min(count, first + items);
      Value values[kMostItemsPerThread], own = 0;
#pragma unroll
      for (int i = 0; i < kMostItemsPerThread; ++i)
        own += values[i] = first + i < end ? load(first + i) : 0;
      Scanned<Value> sums = scan(own);
#pragma unroll
      for (int i = 0; i < kMostItemsPerThread; ++i) {
        if (first + i < end) store(first + i, sums.before, values[i]);
        sums.before += values[i];
      }
      return sums.total;
    }
    const uint32_t length = ((count + kWarp - 1) / kWarp + warps() - 1) / warps() * kWarp;
    const uint32_t begin = warp() * length, end = min(count, begin + length);
    Value own = 0;
#pragma unroll 4
    for (uint32_t i = begin + lane_id(); i < end; i += kWarp) own += load(i);
    auto [before, total] = scan_warps<Value>(warp_sum<8 * sizeof(Value)>(own));
#pragma unroll 1
    for (uint32_t first = begin; first < end; first += kWarp) {
      const uint32_t i = first + lane_id();
      const Value value = i < end ? load(i) : 0;
      const Value through = before + group_scan(value);
      if (i < end) store(i, through - value, value);
      before = __shfl_sync(kAllLanes, through, kWarp - 1);
    }
    return total;
  }

 private:
  static constexpr int kSlots = kMaxBlocks * kWarp;

  // A cluster's barrier that orders no memory, and so waits for no earlier load or store.
  __device__ static void meet() {
#if __CUDA_ARCH__ >= 900
    __cluster_barrier_arrive_relaxed();
    __cluster_barrier_wait();
#endif
  }

  template <class Visit>
  __device__ static void for_each_slot(int count, Visit visit) {
    if (lane_id() < count) visit(lane_id());
    if constexpr (kMaxBlocks > 1) {
#pragma unroll 1
      for (int i = lane_id() + kWarp; i < count; i += kWarp) visit(i);
    }
  }

  template <class Value>
  __device__ static Value sum_of_first(const uint64_t* all, int count) {
    Value sum = 0;
    for_each_slot(count, [&](int i) { sum += all[i]; });
    return warp_sum<8 * sizeof(Value)>(sum);
  }

  uint64_t* slots_;
  int parity_ = 0;
  int blocks_ = kMaxBlocks == 1 ? 1 : cluster_blocks();
};

using Block = ThreadGroup<1>;
using Cluster = ThreadGroup<kMaxClusterBlocks>;

}  // namespace jaxfix::cuda
