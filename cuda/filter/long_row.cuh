// A long row after its survey. A pass over it reads only the tiles whose tops reach a given logit.
//
// The blocks of a cluster split such a pass and then all get its result. They take every other step
// alike, each for itself, and so agree on what comes next without being told.
#pragma once

#include "cuda/filter/select.cuh"
#include "cuda/rows/tiles.cuh"

namespace jaxfix::cuda {

template <class T>
class LongRow {
 public:
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;

  const T* const logits;
  const uint32_t classes;
  const int tiles;
  const TileRecord* const records;
  const SearchLayout& memory;
  int listed = 0;

  __device__ LongRow(Cluster& team, const T* logits, uint32_t classes, const TileRecord* records,
                     const SearchLayout& memory)
      : logits(logits),
        classes(classes),
        tiles((classes + kTile - 1) / kTile),
        records(records),
        memory(memory),
        team_(team) {}

  __device__ Cluster& team() const { return team_; }

  // Calls visit(tile) for this thread's share of the block's.
  template <class Visit>
  __device__ __forceinline__ void for_each_record(Visit visit) const {
#pragma unroll 1
    for (int tile = threadIdx.x; tile < tiles; tile += kFilterThreads) visit(tile);
  }

  // Calls body(tile, its classes) for this warp's share of the tiles that reach `low`. Likely
  // tokens are often neighbours, so neighbouring tiles go to different blocks and warps.
  template <class Body>
  __device__ __forceinline__ void for_each_tile(Real low, Body body) const {
    const int warps = team_.warps();
#pragma unroll 1
    for (int first = warp_id() * team_.blocks() + team_.block(); first < tiles;
         first += warps * kWarp) {
      const int own = first + lane_id() * warps;
      uint32_t waiting =
          __ballot_sync(kAllLanes, own < tiles && records[own].top_rank >= Scale::rank(low));
      const auto first_of = [&](uint32_t lanes) { return first + (__ffs(lanes) - 1) * warps; };
      const auto rest_of = [](uint32_t lanes) { return lanes & (lanes - 1); };
      const auto fetch = [&](uint32_t lanes) {
        if (lanes != 0)
          prefetch(logits + min<uint32_t>(first_of(lanes) * kTile + lane_id() * kRun, classes - 1));
      };
      fetch(rest_of(waiting));
#pragma unroll 1
      for (; waiting != 0; waiting = rest_of(waiting)) {
        fetch(rest_of(rest_of(waiting)));
        body(first_of(waiting), Interleaved<T, true>(logits, classes, first_of(waiting)));
      }
    }
  }

  // Visits every logit from `low` up, and some lower ones. The lanes of a warp stay together.
  template <class Visit>
  __device__ __forceinline__ void for_each(Real low, Visit visit) const {
    for_each_tile(low, [&](int, const Interleaved<T, true>& share) {
      const auto run = Run<T, true>::of(share);
#pragma unroll
      for (const Real x : run.value) visit(x);
    });
  }

  template <class InWindow>
  __device__ __forceinline__ void add_to(const Histogram& histogram,
                                         const Selection<Real>& selection, const Bins<Real>& bins,
                                         InWindow in_window) const {
    for_each(selection.low, [&](Real x) {
      histogram.add_by_warp<kMassBits + 1>(bins(x), in_window(x) ? selection.amount(x) : 0);
    });
  }

  // Gives every block a list of the members, which are all from `low` up, unless they are too many.
  template <class IsMember>
  __device__ __forceinline__ bool list(Real low, IsMember is_member) {
    __shared__ uint32_t own_count;
    uint32_t* own_classes = shared_at<uint32_t>(memory.own_classes);
    if (threadIdx.x == 0) own_count = 0;
    __syncthreads();
    for_each_tile(low, [&](int, const Interleaved<T, true>& share) {
      const auto run = Run<T, true>::of(share);
      uint32_t members = 0;
#pragma unroll
      for (int i = 0; i < kRun; ++i) members |= is_member(run.value[i]) ? 1u << i : 0;
      if (members == 0) return;
#pragma unroll 1
      for (uint32_t at = atomicAdd(&own_count, __popc(members));
           members != 0 && at < memory.capacity; members &= members - 1) {
        own_classes[at++] = share.class_at(__ffs(members) - 1);
      }
    });
    team_.sync();
    const uint32_t count = lane_id() < team_.blocks() ? *team_.in_block(&own_count, lane_id()) : 0;
    const uint32_t end = group_scan(count, kMaxClusterBlocks);
    listed = __shfl_sync(kAllLanes, end, kMaxClusterBlocks - 1);
    const bool fits = listed <= memory.capacity;
    if (fits) {
      const int block = warp_id() & (team_.blocks() - 1), bits = __ffs(team_.blocks()) - 1;
      const int size = __shfl_sync(kAllLanes, count, block),
                start = __shfl_sync(kAllLanes, end, block) - size;
      const uint32_t* from = team_.in_block(own_classes, block);
      constexpr int kAtOnce = 4;  // Loads in flight.
      const int step = kFilterThreads >> bits;
#pragma unroll 1
      for (int first = (warp_id() >> bits) * kWarp + lane_id(); first < size;
           first += kAtOnce * step) {
        uint32_t indices[kAtOnce];
        T values[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i)
          indices[i] = from[first + i * step < size ? first + i * step : first];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) values[i] = logits[indices[i]];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          if (first + i * step >= size) break;
          shared_at<uint32_t>(memory.classes)[start + first + i * step] = indices[i];
          shared_at<Real>(memory.values)[start + first + i * step] = widen(values[i]);
        }
      }
    }
    team_.sync();  // From here a block may end, or list again.
    return fits;
  }

  template <class IsMember>
  __device__ __forceinline__ bool list(const Selection<Real>& selection, IsMember is_member) {
    return list(selection.low, is_member);
  }

  // Calls visit(logit, its tile) for this thread's share of the block's list.
  template <class Visit>
  __device__ __forceinline__ void for_each_listed(Visit visit) const {
#pragma unroll 1
    for (int i = threadIdx.x; i < listed; i += kFilterThreads) {
      visit(shared_at<Real>(memory.values)[i], shared_at<uint32_t>(memory.classes)[i] / kTile);
    }
  }

  __device__ __forceinline__ uint64_t top_rank(Block& block) const {
    Bits<Real> top = 0;
    for_each_record([&](int tile) { top = max<Bits<Real>>(top, records[tile].top_rank); });
    return block.maximum(top);
  }

 private:
  Cluster& team_;
};

}  // namespace jaxfix::cuda
