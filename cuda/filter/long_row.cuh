// A long row after its survey. A pass over it reads only the tiles whose tops reach a given logit.
//
// The blocks of a cluster split such a pass and then all get its result. They take every other step
// alike, each for itself, and so agree on what comes next without being told.
#pragma once

#include "cuda/filter/select.cuh"
#include "cuda/filter/survey.cuh"

namespace jaxfix::cuda {

template <class T>
class LongRow {
 public:
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;

  const RowView<T> logits;
  const uint32_t classes;
  const int tiles;
  const Survey survey;
  const TileRecord* const records;
  const SearchLayout& memory;
  Real top_k_floor = Scale::kAbsent;  // Where a ranking has found it.
  uint32_t listed = 0;                // By the last `list`, whether or not they fitted.

  // The whole cluster constructs it.
  __device__ LongRow(RowView<T> logits, uint32_t classes, Survey survey, const TileRecord* records,
                     const SearchLayout& memory)
      : logits(logits),
        classes(classes),
        tiles((classes + kTile - 1) / kTile),
        survey(survey),
        records(records),
        memory(memory) {}

  __device__ Cluster& group() { return cluster_; }

  // Calls visit(tile) for this thread's share of the block's.
  template <class Visit>
  __device__ __forceinline__ void for_each_record(Visit visit) const {
#pragma unroll 1
    for (int tile = threadIdx.x; tile < tiles; tile += blockDim.x) visit(tile);
  }

  __device__ __forceinline__ uint64_t ordered_top(Block& block) const {
    Bits<Real> top = 0;
    for_each_record([&](int tile) { top = max<Bits<Real>>(top, records[tile].ordered_top); });
    return block.maximum(top);
  }

  // Tests of a tile: whether it has logits from `low` up, and any such that its record lacks.
  __device__ auto reaches(Real low) const {
    return [this, least = Scale::ordered_bits(low)](int tile) {
      return records[tile].ordered_top >= least;
    };
  }
  __device__ auto hides(Real low) const {
    return [this, least = Scale::ordered_bits(low)](int tile) {
      const TileRecord record = records[tile];
      const bool leaders = survey == Survey::kLeaders;
      return (leaders ? bit_cast<TileLeaders>(record).ceiling : record.ordered_top) >= least;
    };
  }

  // Calls body(tile, a run of it) for this warp's share of the tiles that are `wanted`, or until it
  // gives false. Likely tokens are often neighbours, so neighbouring tiles go to different blocks
  // and warps.
  template <class Wanted, class Body>
  __device__ __forceinline__ void for_each_tile(Wanted wanted, Body body) const {
    const int warps = cluster_.warps();
#pragma unroll 1
    for (int first = warp_id() * cluster_.blocks() + cluster_.block(); first < tiles;
         first += warps * kWarp) {
      const int own = first + lane_id() * warps;
      const auto first_of = [&](uint32_t lanes) { return first + (__ffs(lanes) - 1) * warps; };
      const auto rest_of = [](uint32_t lanes) { return lanes & (lanes - 1); };
      const auto fetch = [&](uint32_t lanes) {
        if (lanes != 0)
          prefetch(logits.stored +
                   min<uint32_t>(first_of(lanes) * kTile + lane_id() * kRun, classes - 1));
      };
      uint32_t waiting = __ballot_sync(kAllLanes, own < tiles && wanted(own));
      fetch(rest_of(waiting));
#pragma unroll 1
      for (; waiting != 0; waiting = rest_of(waiting)) {
        fetch(rest_of(rest_of(waiting)));
        const uint32_t tile = first_of(waiting);
        const auto run = Run<T, true>::interleaved(logits, classes, tile);
        if constexpr (std::is_void_v<decltype(body(tile, run))>) {
          body(tile, run);
        } else if (!body(tile, run)) {
          return;
        }
      }
    }
  }

  // The class of such a run's i-th logit.
  __device__ uint32_t class_at(int tile, int i) const {
    return Interleaved<T, true>::class_at(logits.stored, tile, i);
  }

  // Visits every logit from `low` up, and some lower ones. The lanes of a warp stay together.
  template <class Visit>
  __device__ __forceinline__ void for_each(Real low, Visit visit) const {
    for_each_tile(reaches(low), [&](int, const Run<T, true>& run) {
#pragma unroll
      for (const Real x : run.value) visit(x);
    });
  }

  // Gives every block a list of the logits from `low` up. It gives up once they are too many.
  __device__ __forceinline__ bool list(Real low) {
    start_list();
    list_from_leaders(low);
    for_each_tile(hides(low), [&](int tile, const Run<T, true>& run) {
      return __all_sync(kAllLanes, append(tile, run, [&](Real x) { return x >= low; }));
    });
    return finish_list();
  }

  // The steps of a list. The whole cluster starts and finishes it, and learns whether it fitted.
  __device__ __forceinline__ void start_list() {
    if (threadIdx.x == 0) own_count() = 0;
    __syncthreads();
  }

  // Adds a run's members, unless there is no room. They are few, so reading each again takes less
  // than stepping through all the registers.
  template <class IsMember>
  __device__ __forceinline__ bool append(int tile, const Run<T, true>& run,
                                         IsMember is_member) const {
    uint32_t members = 0;
#pragma unroll
    for (int i = 0; i < kRun; ++i) members |= is_member(run.value[i]) ? 1u << i : 0;
    return append_each(members, [&](int i) {
      const uint32_t index = class_at(tile, i);
      return Listed{logits[index], index};
    });
  }

  __device__ __forceinline__ bool finish_list() {
    cluster_.sync();
    listed = own_count();
    if (cluster_.blocks() > 1) gather_lists();
    return listed <= memory.capacity;
  }

  // Calls visit(logit, its tile) for this thread's share of the block's list.
  template <class Visit>
  __device__ __forceinline__ void for_each_listed(Visit visit) const {
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < listed; i += blockDim.x) {
      visit(shared_at<Real>(memory.values)[i], shared_at<uint32_t>(memory.indices)[i] / kTile);
    }
  }

 private:
  struct Listed {
    Real logit;
    uint32_t index;  // Of a leader, only the tile is known.
  };

  // The members that this block has found.
  __device__ static uint32_t& own_count() {
    __shared__ uint32_t count;
    return count;
  }

  // Adds member_at(i) for each bit i of `members`.
  template <class MemberAt>
  __device__ __forceinline__ bool append_each(uint32_t members, MemberAt member_at) const {
    if (members == 0) return true;
    uint32_t at = atomicAdd(&own_count(), __popc(members));
    if (at + __popc(members) > memory.capacity) return false;
#pragma unroll 1
    for (; members != 0; members &= members - 1, ++at) {
      const Listed member = member_at(__ffs(members) - 1);
      shared_at<Real>(memory.values)[at] = member.logit;
      shared_at<uint32_t>(memory.indices)[at] = member.index;
    }
    return true;
  }

  __device__ __forceinline__ void list_from_leaders(Real low) const {
    if (survey != Survey::kLeaders) return;
#pragma unroll 1
    for (int tile = cluster_.warp() * kWarp + lane_id(); tile < tiles;
         tile += cluster_.warps() * kWarp) {
      const Real top = Scale::value(records[tile].ordered_top);
      const Real second = Scale::value(bit_cast<TileLeaders>(records[tile]).second);
      const uint32_t members = hides(low)(tile) ? 0 : (top >= low) | (second >= low) << 1;
      append_each(members,
                  [&](int i) { return Listed{i == 0 ? top : second, uint32_t(tile) * kTile}; });
    }
  }

  // Each block copies the others' members behind its own.
  __device__ __forceinline__ void gather_lists() {
    Real* values = shared_at<Real>(memory.values);
    uint32_t* indices = shared_at<uint32_t>(memory.indices);
    const bool other = lane_id() < cluster_.blocks() && lane_id() != cluster_.block();
    const uint32_t count = other ? *cluster_.in_block(&own_count(), lane_id()) : 0;
    const uint32_t end = listed + group_scan(count, kMaxClusterBlocks);
    listed = __shfl_sync(kAllLanes, end, kMaxClusterBlocks - 1);
    const int from = warp_id() % cluster_.blocks(), sharers = block_warps() / cluster_.blocks();
    const uint32_t size = __shfl_sync(kAllLanes, count, from);
    const uint32_t start = __shfl_sync(kAllLanes, end, from) - size;
    if (listed <= memory.capacity && warp_id() < sharers * cluster_.blocks()) {
#pragma unroll 1
      for (uint32_t i = warp_id() / cluster_.blocks() * kWarp + lane_id(); i < size;
           i += sharers * kWarp) {
        const Real x = cluster_.in_block(values, from)[i];
        const uint32_t index = cluster_.in_block(indices, from)[i];
        values[start + i] = x, indices[start + i] = index;
      }
    }
    cluster_.sync();  // From here a block may end, or list again.
  }

  Cluster cluster_;
};

}  // namespace jaxfix::cuda
