// Finds one row's floor for top-k, top-p and min-p, with a team of blocks.
//
// A search alternates two steps. If few logits are left in its window, it lists them and compares
// all pairs. Otherwise a histogram of their measure narrows the window to one bin.
#pragma once

#include "core/sampling/filters.h"
#include "cuda/collectives/histogram.cuh"
#include "cuda/rows/tiles.cuh"

namespace jaxfix::cuda {

// The tiles of a row that one block reads: a list of them, or a stretch.
template <class T>
struct BlockTiles {
  using Real = Wide<T>;

  const T* logits;
  uint32_t classes;
  const uint32_t* list;  // Null for a stretch.
  uint32_t first;
  uint32_t count;

  // One of `blocks` equal stretches.
  __device__ static BlockTiles stretch(const T* logits, uint32_t classes, uint32_t block,
                                       uint32_t blocks) {
    const uint32_t all = (classes + kTile - 1) / kTile, share = (all + blocks - 1) / blocks;
    const uint32_t first = min(all, block * share);
    return {logits, classes, nullptr, first, min(share, all - first)};
  }

  __device__ uint32_t operator[](uint32_t i) const { return list ? list[i] : first + i; }

  // Calls visit(x, class) on this thread's share of the logits from `low` up, which is finite.
  template <class Visit>
  __device__ __forceinline__ void for_each(Real low, Visit visit) const {
    constexpr uint32_t kAtOnce = 8, kStride = kTile / kAtOnce;
#pragma unroll 1
    for (uint32_t item = threadIdx.x; item < count * kStride; item += blockDim.x) {
      const uint32_t index = (*this)[item / kStride] * kTile + item % kStride;
      const T* from = logits + index;
      Real x[kAtOnce];
      if (JAXFIX_RARELY(index + (kAtOnce - 1) * kStride >= classes)) {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          x[i] = index + i * kStride < classes ? widen(from[i * kStride]) : -kInfinity<Real>;
        }
      } else {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) x[i] = widen(from[i * kStride]);
      }
      Real top = x[0];
#pragma unroll
      for (int i = 1; i < kAtOnce; ++i) top = ::fmax(top, x[i]);
      if (top < low) continue;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (x[i] >= low) visit(x[i], index + i * kStride);
      }
    }
  }

  // Asks for as much as the cache will hold, all at once.
  __device__ void prefetch_start() const {
    constexpr uint32_t kLine = 128 / sizeof(T), kMost = (128 << 10) / sizeof(T);
#pragma unroll 1
    for (uint32_t at = threadIdx.x * kLine; at < min(count * kTile, kMost);
         at += blockDim.x * kLine) {
      const uint32_t index = (*this)[at / kTile] * kTile + at % kTile;
      if (index < classes) prefetch(logits + index);
    }
  }
};

// A block's histogram and its lists, with an entry in each for every bin.
template <class Real>
struct SearchMemory {
  uint64_t* amounts = dynamic_shared<uint64_t>();  // By bin, or by entry of the list.
  Real* values = reinterpret_cast<Real*>(amounts + Histogram::size());
  uint32_t* classes = reinterpret_cast<uint32_t*>(values + Histogram::size());
  Real* own_values = reinterpret_cast<Real*>(classes + Histogram::size());

  JAXFIX_INLINE static int64_t bytes(int warps) {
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
  __device__ FloorSearch(Cluster& team, const BlockTiles<T>& tiles, const Settings& settings,
                         Real top, Real bound)
      : team_(team), tiles_(tiles), settings_(settings), top_(top), floor_(bound) {}

  __device__ __forceinline__ Real find() {
    // One copy of the code serves both filters, so the second finds it in the instruction cache.
#pragma unroll 1
    for (int filter = !settings_.has_top_k(tiles_.classes); filter <= settings_.has_top_p();
         ++filter) {
      if (floor_ == top_) break;
      by_mass_ = filter == 1;
      const auto coarse_total = [&](const auto& coarse) {
        uint64_t total = 0;
        tiles_.for_each(floor_, [&](Real x, uint32_t) { total += coarse(x); });
        return team_.sum(total);
      };
      const NucleusMass<Real> mass(top_, settings_.temperature, by_mass_ ? tiles_.classes : 0,
                                   coarse_total);
      const auto measure = [&](Real x) { return by_mass_ ? mass(x) : 1; };
      uint64_t budget = 0;  // What the logits above the window leave of it; 0 until known.
      if (!list_is_whole_ && !narrow(measure, budget)) continue;
      if (list_is_whole_ && listed_ <= blockDim.x / kSharing &&
          tiles_.classes <= kUnshiftedClasses) {
        apply_both_to_short_list();
        break;
      }
      apply_to_list(measure, budget);
    }
    return max(floor_, settings_.min_p_floor(top_));
  }

  // Whether for_each_listed will visit every class from the floor up.
  __device__ bool has_listed_all() const { return list_is_whole_; }

  template <class Visit>
  __device__ void for_each_listed(Visit visit) const {
#pragma unroll 1
    for (int i = threadIdx.x; i < listed_; i += blockDim.x)
      visit(memory_.classes[i], memory_.values[i]);
  }

 private:
  __device__ uint64_t budget_of(uint64_t total) const {
    return by_mass_ ? settings_.top_p_budget(total) : settings_.top_k;
  }

  static constexpr int kSharing = 4;  // Threads to an entry of a short list.

  // The usual end of a search with top-k. What is above a survivor of top-k survives too, so one
  // comparison of all pairs serves both filters.
  __device__ __forceinline__ void apply_both_to_short_list() {
    const int own = threadIdx.x / kSharing;
    const bool works = warp_id() * kWarp < listed_ * kSharing, listed = own < listed_;
    const Real x = listed ? memory_.values[own] : top_;
    uint64_t mass = 0;
    if (works) mass = NucleusMass<Real>(top_, settings_.temperature)(x);
    if (listed && threadIdx.x % kSharing == 0) memory_.amounts[own] = mass;
    __syncthreads();
    uint32_t larger = 0;
    uint64_t above = 0;
    if (works) {
#pragma unroll 2
      for (int other = threadIdx.x % kSharing; other < listed_; other += kSharing) {
        if (memory_.values[other] > x) ++larger, above += memory_.amounts[other];
      }
      for (int step = 1; step < kSharing; step *= 2) {
        larger += __shfl_xor_sync(kAllLanes, larger, step);
        above += __shfl_xor_sync(kAllLanes, above, step);
      }
    }
    bool kept = listed && threadIdx.x % kSharing == 0 && larger < settings_.top_k;
    if (settings_.has_top_p()) kept &= above < settings_.top_p_budget(block_.sum(kept ? mass : 0));
    floor_ = Scale::value(~block_.maximum(~Scale::rank(kept ? x : top_)));
  }

  // Raises the floor to the least listed logit that `measure` keeps.
  template <class Measure>
  __device__ __forceinline__ void apply_to_list(Measure measure, uint64_t budget) {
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
    const Real reach =
        by_mass_ ? settings_.top_p_reach(top_, tiles_.classes) : top_ - kUsualLogitSpan;
    Bins<Real> bins(max(reach, low), high, Histogram::size());
    // While top-k's first window is open, a lone block lists all of it from the boundary's bin up.
    bool whole = !by_mass_ && team_.blocks() == 1 && settings_.top_k <= Histogram::size() / 2;
    bool binned = !whole || floor_ == -kLargest<Real>;
#pragma unroll 1
    for (int bin = 0;;) {
      if (binned) {
        const Histogram histogram(memory_.amounts);
        tiles_.for_each(low, [&](Real x, uint32_t) {
          if (x <= high) histogram.add(bins(x), measure(x));
        });
        bin = histogram.find(team_, budget, [&](uint64_t total) { return budget_of(total); });
        if (bin == Histogram::size()) return false;
      }
      const auto in_window = [&](Real x) {
        return x <= high && (!binned || (whole ? bins(x) <= bin : bins(x) == bin));
      };
      if (gather(low, in_window)) break;
      if (!binned) {
        binned = true;
        continue;
      }
      whole = false;
      Real least = high, most = low;
      tiles_.for_each(low, [&](Real x, uint32_t) {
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
    if (!binned && listed_ > blockDim.x / kSharing) shorten_list(bins);
    return true;
  }

  // Drops from a whole list the bins past that of top-k's boundary.
  __device__ __forceinline__ void shorten_list(const Bins<Real>& bins) {
    constexpr int kHeld = Histogram::kBinsPerWarp / kWarp;
    const Histogram histogram(memory_.amounts);
    Real values[kHeld];
    uint32_t classes[kHeld];
    int places[kHeld];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int at = threadIdx.x + i * blockDim.x;
      places[i] = INT_MAX;
      if (at >= listed_) continue;
      values[i] = memory_.values[at], classes[i] = memory_.classes[at];
      histogram.add(places[i] = bins(values[i]), 1);
    }
    uint64_t k = settings_.top_k;
    const int last = histogram.find(team_, k, [](uint64_t) { return 0; });
    uint32_t kept = 0;
#pragma unroll
    for (const int place : places) kept += place <= last;
    auto [at, total] = block_.scan(kept);
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if (places[i] <= last) memory_.values[at] = values[i], memory_.classes[at++] = classes[i];
    }
    listed_ = total;
    __syncthreads();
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
    tiles_.for_each(low, [&](Real x, uint32_t index) {
      if (!in_window(x) || at >= Histogram::size()) return;
      at = atomicAdd(&own_count, 1);
      if (at < Histogram::size()) own_values[at] = x, memory_.classes[at] = index;
    });
    team_.sync();
    if (team_.blocks() == 1) return (listed_ = own_count) <= Histogram::size();

    const int count = lane_id() < team_.blocks() ? *team_.in_block(&own_count, lane_id()) : 0;
    const int end = group_scan(count, kMaxClusterBlocks);
    listed_ = __shfl_sync(kAllLanes, end, kMaxClusterBlocks - 1);
    if (listed_ > Histogram::size()) return false;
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
  const BlockTiles<T>& tiles_;
  const Settings& settings_;
  const Real top_;
  const SearchMemory<Real> memory_;
  Real floor_;
  int listed_ = 0;
  bool list_is_whole_ = false;  // Only ever in a lone block.
  bool by_mass_ = false;
};

}  // namespace jaxfix::cuda
