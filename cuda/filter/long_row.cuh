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

  const T* const logits;
  const uint32_t classes;
  const int tiles;
  const Survey survey;
  const TileRecord* const records;
  const SearchLayout& memory;
  uint32_t listed = 0;  // By the last `list`, whether or not they fitted.

  // The whole cluster constructs it.
  __device__ LongRow(const T* logits, uint32_t classes, Survey survey, const TileRecord* records,
                     const SearchLayout& memory)
      : logits(logits),
        classes(classes),
        tiles((classes + kTile - 1) / kTile),
        survey(survey),
        records(records),
        memory(memory) {}

  __device__ Cluster& team() { return team_; }

  // Gives steps(this row), compiled by itself. Inline, the passes that most rows skip would take
  // registers from the steps that all take. `steps` must capture by value.
  template <class Steps>
  __device__ __forceinline__ auto out_of_line(Steps steps) {
    LongRow copy = *this;
    const Update update{*this, copy};
    return copy.take(steps);
  }

  // Calls visit(tile) for this thread's share of the block's.
  template <class Visit>
  __device__ __forceinline__ void for_each_record(Visit visit) const {
#pragma unroll 1
    for (int tile = threadIdx.x; tile < tiles; tile += blockDim.x) visit(tile);
  }

  __device__ __forceinline__ uint64_t top_rank(Block& block) const {
    Bits<Real> top = 0;
    for_each_record([&](int tile) { top = max<Bits<Real>>(top, records[tile].top_rank); });
    return block.maximum(top);
  }

  // Tests of a tile: whether it has logits from `low` up, and any such that its record lacks.
  __device__ auto reaches(Real low) const {
    return [this, least = Scale::rank(low)](int tile) { return records[tile].top_rank >= least; };
  }
  __device__ auto hides(Real low) const {
    return [this, least = Scale::rank(low)](int tile) {
      const TileRecord record = records[tile];
      const bool leaders = survey == Survey::kLeaders;
      return (leaders ? bit_cast<TileLeaders>(record.mass).ceiling : record.top_rank) >= least;
    };
  }

  // Calls body(tile, a run of it) for this warp's share of the tiles that are `wanted`. Likely
  // tokens are often neighbours, so neighbouring tiles go to different blocks and warps.
  template <class Wanted, class Body>
  __device__ __forceinline__ void for_each_tile(Wanted wanted, Body body) const {
    const int warps = team_.warps();
#pragma unroll 1
    for (int first = warp_id() * team_.blocks() + team_.block(); first < tiles;
         first += warps * kWarp) {
      const int own = first + lane_id() * warps;
      const auto first_of = [&](uint32_t lanes) { return first + (__ffs(lanes) - 1) * warps; };
      const auto rest_of = [](uint32_t lanes) { return lanes & (lanes - 1); };
      // Each turn loads one tile and works on the one before, so that the two overlap.
      Interleaved<T, true> share = {};
      int tile = -1;
#pragma unroll 1
      for (uint32_t waiting = __ballot_sync(kAllLanes, own < tiles && wanted(own));
           waiting != 0 || tile >= 0; waiting = rest_of(waiting)) {
        const auto run = Run<T, true>::of(share);
        if (waiting != 0) share = {logits, classes, uint32_t(first_of(waiting))};
        if (const uint32_t later = rest_of(waiting); later != 0)
          prefetch(logits + min<uint32_t>(first_of(later) * kTile + lane_id() * kRun, classes - 1));
        if (tile >= 0) body(tile, run);
        tile = waiting != 0 ? first_of(waiting) : -1;
      }
    }
  }

  // The class of such a run's i-th logit.
  __device__ uint32_t class_at(int tile, int i) const {
    return Interleaved<T, true>::class_at(logits, tile, i);
  }

  // Visits every logit from `low` up, and some lower ones. The lanes of a warp stay together.
  template <class Visit>
  __device__ __forceinline__ void for_each(Real low, Visit visit) const {
    for_each_tile(reaches(low), [&](int, const Run<T, true>& run) {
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
  // The team must have synced since it last read its lists.
  template <class IsMember>
  __device__ __forceinline__ bool list(Real low, IsMember is_member) {
    list_from_leaders(low, is_member);
    for_each_tile(hides(low), [&](int tile, const Run<T, true>& run) {
      uint32_t members = 0;
#pragma unroll
      for (int i = 0; i < kRun; ++i) members |= is_member(run.value[i]) ? 1u << i : 0;
      append(tile, members, [&](int i) { return widen(logits[class_at(tile, i)]); });
    });
    team_.sync();
    listed = *appended_ - appended_before_;
    appended_before_ += listed;
    return listed <= memory.capacity;
  }

  template <class IsMember>
  __device__ __forceinline__ bool list(const Selection<Real>& selection, IsMember is_member) {
    return list(selection.low, is_member);
  }

  // Calls visit(logit, its tile) for this thread's share of the block's list.
  template <class Visit>
  __device__ __forceinline__ void for_each_listed(Visit visit) const {
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < listed; i += blockDim.x) {
      visit(shared_at<Real>(memory.values)[i], shared_at<uint32_t>(memory.tiles)[i]);
    }
  }

 private:
  // At the end of its scope, brings a row up to date with a copy of it.
  struct Update {
    LongRow &row, &copy;

    __device__ ~Update() {
      row.listed = copy.listed, row.appended_before_ = copy.appended_before_,
      row.team_ = copy.team_;
    }
  };

  template <class Steps>
  __device__ __noinline__ auto take(Steps steps) {
    LongRow in_registers = *this;
    const Update update{*this, in_registers};
    return steps(in_registers);
  }

  template <class IsMember>
  __device__ __forceinline__ void list_from_leaders(Real low, IsMember is_member) const {
    if (survey != Survey::kLeaders) return;
#pragma unroll 1
    for (int first = team_.warp() * kWarp; first < tiles; first += team_.warps() * kWarp) {
      const int tile = min(first + lane_id(), tiles - 1);
      const Real top = Scale::value(records[tile].top_rank);
      const Real second = Scale::value(bit_cast<TileLeaders>(records[tile].mass).second);
      const bool known = tile == first + lane_id() && !hides(low)(tile);
      append(tile, known ? is_member(top) | is_member(second) << 1 : 0,
             [&](int i) { return i == 0 ? top : second; });
    }
  }

  // Adds logit_at(i) to every block's list, for each bit i of `members`. The whole warp calls this.
  template <class LogitAt>
  __device__ __forceinline__ void append(int tile, uint32_t members, LogitAt logit_at) const {
    if (!__any_sync(kAllLanes, members != 0)) return;
    const uint32_t through = group_scan<uint32_t>(__popc(members));
    const uint32_t count = __shfl_sync(kAllLanes, through, kWarp - 1);
    // Every block counts, and the first block's count gives the places.
    uint32_t at = 0;
    if (lane_id() < team_.blocks()) at = atomicAdd(team_.in_block(appended_, lane_id()), count);
    at = __shfl_sync(kAllLanes, at, 0) - appended_before_;
    if (at + count > memory.capacity) return;
#pragma unroll 1
    for (at += through - __popc(members); members != 0; members &= members - 1, ++at) {
      const Real x = logit_at(__ffs(members) - 1);
#pragma unroll 1
      for (int block = 0; block < team_.blocks(); ++block) {
        *team_.in_block(shared_at<Real>(memory.values) + at, block) = x;
        *team_.in_block(shared_at<uint32_t>(memory.tiles) + at, block) = tile;
      }
    }
  }

  __device__ static uint32_t* zeroed_counter() {
    __shared__ uint32_t counter;
    if (threadIdx.x == 0) counter = 0;
    return &counter;
  }

  uint32_t* const appended_ = zeroed_counter();  // By all lists so far. The team's sync follows.
  uint32_t appended_before_ = 0;
  Cluster team_;
};

}  // namespace jaxfix::cuda
