// Finds one row's floor for top-k, top-p and min-p, with a team of blocks.
//
// A search alternates two steps. If few logits are left in its window, it lists them and compares
// all pairs. Otherwise a histogram of their measure narrows the window to one bin.
#pragma once

#include "core/filters.h"
#include "cuda/histogram.cuh"
#include "cuda/tiles.cuh"

namespace jaxfix {

// A row of logits, read a tile to a warp. A short row has no records.
template <class T>
struct LogitRow {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;

  const T* logits;
  int64_t classes;
  int tiles;
  TileRecord* records;

  __device__ __forceinline__ Run<T, true> load(int tile) const {
    return Run<T, true>::consecutive(logits, classes, int64_t{tile} * kTile + lane_id() * kRun);
  }

  // Calls visit(tile, run) on this warp's share of the tiles that may reach `floor`.
  template <class Visit>
  __device__ __forceinline__ void for_each_run(const Cluster& team, Real floor, Visit visit) const {
    const int step = team.warps();
#pragma unroll 1
    for (int round = team.warp(); round < tiles; round += kWarp * step) {
      const int own = round + lane_id() * step;
      const bool reaches = own < tiles && (!records || records[own].top_rank >= Scale::rank(floor));
      uint32_t left = __ballot_sync(kAllLanes, reaches), unfetched = left;
      const auto take = [&](uint32_t& lanes) {
        const int tile = round + (__ffs(lanes) - 1) * step;
        lanes &= lanes - 1;
        return tile;
      };
#pragma unroll 1
      while (left) {
        constexpr int kAhead = 6;
#pragma unroll 1
        while (unfetched && __popc(left) - __popc(unfetched) < kAhead) {
          const int64_t first = int64_t{take(unfetched)} * kTile + lane_id() * kRun;
          if (first < classes) prefetch(logits + first);
        }
        const int tile = take(left);
        visit(tile, load(tile));
      }
    }
  }

  // Calls visit(x, whether x is in [low, high]) on at least those logits.
  template <class Visit>
  __device__ __forceinline__ void for_each(const Cluster& team, Real low, Real high,
                                           Visit visit) const {
    for_each_run(team, low, [&](int, const Run<T, true>& run) {
#pragma unroll
      for (const Real x : run.value) visit(x, x >= low && x <= high);
    });
  }
};

// A block's histogram and its lists, with an entry in each for every bin.
template <class Real>
struct SearchMemory {
  uint64_t* amounts = dynamic_shared<uint64_t>();  // By bin, or by entry of the list.
  Real* values = reinterpret_cast<Real*>(amounts + Histogram::size());
  uint32_t* classes = reinterpret_cast<uint32_t*>(values + Histogram::size());
  Real* own_values = reinterpret_cast<Real*>(classes + Histogram::size());

  static int64_t bytes(int warps) {
    return warps * Histogram::kBinsPerWarp * (12 + 2 * sizeof(Real));
  }
};

// A guess at how far below the top the k-th logit lies. It decides only the first bins.
inline constexpr float kUsualLogitSpan = 24;

template <class T>
class FloorSearch {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;

 public:
  // `bound` is finite, and no higher than top-k's floor.
  __device__ FloorSearch(Cluster& team, const LogitRow<T>& row, const Settings& settings, Real top,
                         Real bound)
      : team_(team),
        row_(row),
        settings_(settings),
        top_(top),
        // Comparing all pairs of more would cost more than a histogram.
        list_limit_(min(Histogram::size(), max(16 * team.warps(), kWarp))),
        floor_(bound) {}

  __device__ __forceinline__ Real find() {
    // One copy of the code serves both filters, so the second finds it in the instruction cache.
#pragma unroll 1
    for (int filter = !settings_.has_top_k(row_.classes); filter <= settings_.has_top_p(); ++filter) {
      if (floor_ == top_) break;
      by_mass_ = filter == 1;
      const auto coarse_total = [&](const auto& coarse) {
        uint64_t total = 0;
        row_.for_each(team_, floor_, top_, [&](Real x, bool in) { total += in ? coarse(x) : 0; });
        return team_.sum(total);
      };
      const NucleusMass<Real> mass(top_, settings_.temperature, by_mass_ ? row_.classes : 0,
                                   coarse_total);
      apply([&](Real x) { return by_mass_ ? mass(x) : 1; });
    }
    return max(floor_, settings_.min_p_floor(top_));
  }

  // Whether for_each_listed will visit every class from the floor up.
  __device__ bool has_listed_all() const { return list_is_whole_; }

  template <class Visit>
  __device__ void for_each_listed(Visit visit) const {
#pragma unroll 1
    for (int i = threadIdx.x; i < listed_; i += blockDim.x) visit(memory_.classes[i], memory_.values[i]);
  }

 private:
  __device__ uint64_t budget_of(uint64_t total) const {
    return by_mass_ ? settings_.top_p_budget(total) : settings_.top_k;
  }

  // Raises the floor to the least logit that `measure` keeps.
  template <class Measure>
  __device__ __forceinline__ void apply(Measure measure) {
    uint64_t budget = 0;  // What the logits above the window leave of it; 0 until known.
    if (!list_is_whole_ && !narrow(measure, budget)) return;
    uint64_t own = 0;
#pragma unroll 1
    for (int i = threadIdx.x; i < listed_; i += blockDim.x) {
      own += memory_.amounts[i] = memory_.values[i] >= floor_ ? measure(memory_.values[i]) : 0;
    }
    const uint64_t total = block_.sum(own);
    raise_floor(budget > 0 ? budget : budget_of(total));
  }

  // Lists the logits around the boundary. Returns false if it has settled the floor without.
  template <class Measure>
  __device__ __forceinline__ bool narrow(Measure measure, uint64_t& budget) {
    Real low = floor_, high = top_;
    const Real reach = by_mass_ ? settings_.top_p_reach(top_, row_.classes) : top_ - kUsualLogitSpan;
    Bins<Real> bins(max(reach, low), high, Histogram::size());
    // While top-k's first window is open, a lone block lists all of it from the boundary's bin up.
    bool whole = !by_mass_ && team_.blocks() == 1 && 2 * settings_.top_k <= list_limit_;
    bool binned = !whole || floor_ == -kLargest<Real>;
#pragma unroll 1
    for (int bin = 0;;) {
      if (binned) {
        const Histogram histogram(memory_.amounts);
        row_.for_each(team_, low, high, [&](Real x, bool in) {
          if (!by_mass_ && !in) return;
          const uint64_t amount = measure(x);
          if (in) histogram.add(bins(x), amount);
        });
        bin = histogram.find(team_, budget, [&](uint64_t total) { return budget_of(total); });
        if (bin == Histogram::size()) return false;
      }
      const auto in_window = [&](Real x) {
        return x >= low && x <= high && (!binned || (whole ? bins(x) <= bin : bins(x) == bin));
      };
      if (gather(low, in_window)) break;
      if (!binned) {
        binned = true;
        continue;
      }
      whole = false;
      Real least = high, most = low;
      row_.for_each(team_, low, high, [&](Real x, bool) {
        if (in_window(x)) least = min(least, x), most = max(most, x);
      });
      low = Scale::value(~team_.maximum(~Scale::rank(least)));
      high = Scale::value(team_.maximum(Scale::rank(most)));
      if (low == high) {
        floor_ = low;
        return false;
      }
      bins = Bins<Real>(low, high, Histogram::size());
    }
    list_is_whole_ = whole;
    if (whole) budget = 0;
    return true;
  }

  // To the least listed value whose strictly larger ones amount to less than `budget`. A warp
  // tries each value.
  __device__ __forceinline__ void raise_floor(uint64_t budget) {
    Real least = top_, cut = Scale::kAbsent;
#pragma unroll 1
    for (int i = team_.warp(); i < listed_; i += team_.warps()) {
      const Real x = memory_.values[i];
      if (x >= least || x <= cut) continue;
      uint64_t above = 0;
#pragma unroll 1
      for (int other = lane_id(); other < listed_; other += kWarp) {
        above += memory_.values[other] > x ? memory_.amounts[other] : 0;
      }
      const bool kept = warp_sum(above) < budget;
      least = kept ? x : least;
      cut = kept ? cut : x;
    }
    floor_ = max(floor_, Scale::value(~team_.maximum(~Scale::rank(least))));
  }

  // Gives every block the list of the logits `in_window`, unless they are too many. The team must
  // sync once more before the next call, and before any block ends.
  template <class InWindow>
  __device__ __forceinline__ bool gather(Real low, InWindow in_window) {
    __shared__ int own_count;
    if (threadIdx.x == 0) own_count = 0;
    __syncthreads();
    Real* own_values = team_.blocks() > 1 ? memory_.own_values : memory_.values;
    int at = 0;
    row_.for_each_run(team_, low, [&](int tile, const Run<T, true>& run) {
      uint32_t mask = 0;
#pragma unroll
      for (int i = 0; i < kRun; ++i) mask |= uint32_t{run.value[i] >= low} << i;
      if (__popc(mask) > 2) {  // Worth testing in registers.
#pragma unroll
        for (int i = 0; i < kRun; ++i) mask &= ~(uint32_t{!in_window(run.value[i])} << i);
      }
#pragma unroll 1
      for (; mask && at < list_limit_; mask &= mask - 1) {
        const uint32_t index = tile * kTile + lane_id() * kRun + __ffs(mask) - 1;
        const Real x = widen(row_.logits[index]);
        if (in_window(x) && (at = atomicAdd(&own_count, 1)) < list_limit_) {
          own_values[at] = x;
          memory_.classes[at] = index;
        }
      }
    });
    team_.sync();
    if (team_.blocks() == 1) return (listed_ = own_count) <= list_limit_;

    const int count = lane_id() < team_.blocks() ? *team_.in_block(&own_count, lane_id()) : 0;
    const int end = group_scan(count, kMaxClusterBlocks);
    listed_ = __shfl_sync(kAllLanes, end, kMaxClusterBlocks - 1);
    if (listed_ > list_limit_) return false;
    for (int block = warp_id(); block < team_.blocks(); block += block_warps()) {
      const int size = __shfl_sync(kAllLanes, count, block);
      Real* to = memory_.values + __shfl_sync(kAllLanes, end, block) - size;
      const Real* from = team_.in_block(own_values, block);
#pragma unroll 1
      for (int i = lane_id(); i < size; i += kWarp) to[i] = from[i];
    }
    __syncthreads();
    return true;
  }

  Cluster& team_;
  Team<> block_;
  const LogitRow<T>& row_;
  const Settings& settings_;
  const Real top_;
  const SearchMemory<Real> memory_;
  const int list_limit_;
  Real floor_;
  int listed_ = 0;
  bool list_is_whole_ = false;  // Only ever in a lone block.
  bool by_mass_ = false;
};

}  // namespace jaxfix
