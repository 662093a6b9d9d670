// Weighted selection: the logit at which a budget runs out, going down from the top.
//
// Histograms narrow a window of values until its members fit in a list, as in bucket selection
// (Alabi and others, 2012). A window ends at its least and largest member, so ties end the search
// and a far-off mask costs one more round. The last few members are compared in pairs.
#pragma once

#include "core/sampling/filters.h"
#include "cuda/collectives/histogram.cuh"
#include "cuda/filter/plan.h"

namespace jaxfix::cuda {

static_assert(kBinsPerThread * kWarp == Histogram::kBinsPerWarp);

template <class T>
__device__ T* shared_at(int offset) {
  return reinterpret_cast<T*>(dynamic_shared<uint8_t>() + offset);
}

// What one filter seeks, and how far the search has come. top-k counts classes, and top-p weighs
// them.
template <class Real>
struct Selection {
  bool by_mass;
  NucleusMass<Real> mass;
  const Settings& settings;
  Real low, high;  // The window, which holds the floor.
  // What the logits above the window leave of the budget. 0 until top-p has its total.
  uint64_t left;

  __device__ __forceinline__ uint64_t amount(Real x) const { return by_mass ? mass(x) : 1; }

  // Where the first histogram ends. Anything lower joins its last bin.
  __device__ Real likely_low(uint32_t classes) const {
    constexpr float kUsualSpan = 32;
    return max(low, by_mass ? settings.top_p_reach(high, classes) : high - kUsualSpan);
  }
};

enum class Narrowed { kListed, kOneValue, kBudgetUnspent };

// Narrows the window until `source.list` has room for its members. With `binned` false, it first
// tries the window as it is. The whole of the source's team calls this.
template <class Real, class Source>
__device__ __forceinline__ Narrowed narrow_window(Source& source, Selection<Real>& selection,
                                                  uint64_t* shared_bins, Real bins_low,
                                                  bool binned) {
  using Scale = LogitScale<Real>;
#pragma unroll 1
  for (;; binned = true, bins_low = selection.low) {
    const Bins<Real> bins(bins_low, selection.high, Histogram::size());
    const auto in_window = [&](Real x) { return x >= selection.low && x <= selection.high; };
    int bin = 0;
    if (binned) {
      const Histogram histogram(shared_bins);
      source.add_to(histogram, selection, bins, in_window);
      bin = histogram.find(source.team(), selection.left,
                           [&](uint64_t total) { return selection.settings.top_p_budget(total); });
      if (bin == Histogram::size()) return Narrowed::kBudgetUnspent;
    }
    const auto is_member = [&](Real x) { return in_window(x) && (!binned || bins(x) == bin); };
    if (source.list(selection, is_member)) return Narrowed::kListed;
    Real least = selection.high, most = selection.low;
    source.for_each(selection.low, [&](Real x) {
      if (is_member(x)) least = min(least, x), most = max(most, x);
    });
    selection.low = Scale::value(source.team().minimum(Scale::rank(least)));
    selection.high = Scale::value(source.team().maximum(Scale::rank(most)));
    if (selection.low == selection.high) return Narrowed::kOneValue;
  }
}

// Logits in a block's shared memory, in no order. The whole block calls these.
template <class Real>
class ListedLogits {
 public:
  __device__ ListedLogits(Block& block, const SearchLayout& memory, int size)
      : block_(block), memory_(memory), size_(size) {}

  // They must amount to the budget. About `members` of them are in the window.
  __device__ __forceinline__ Real select(Selection<Real> selection, Real bins_low, int members) {
    const Narrowed outcome = narrow_window(*this, selection, shared_at<uint64_t>(memory_.bins),
                                           bins_low, members > short_capacity());
    return outcome == Narrowed::kListed ? compare_pairs(selection) : selection.low;
  }

  __device__ Block& team() const { return block_; }

  template <class Visit>
  __device__ __forceinline__ void for_each(Real, Visit visit) const {
#pragma unroll 1
    for (int i = threadIdx.x; i < size_; i += blockDim.x) visit(shared_at<Real>(memory_.values)[i]);
  }

  template <class InWindow>
  __device__ __forceinline__ void add_to(const Histogram& histogram,
                                         const Selection<Real>& selection, const Bins<Real>& bins,
                                         InWindow in_window) const {
    for_each(selection.low, [&](Real x) {
      if (in_window(x)) histogram.add(bins(x), selection.amount(x));
    });
  }

  // Into the short list, with their amounts.
  template <class IsMember>
  __device__ __forceinline__ bool list(const Selection<Real>& selection, IsMember is_member) {
    __shared__ int count;
    if (threadIdx.x == 0) count = 0;
    block_.sync();
    for_each(selection.low, [&](Real x) {
      if (!is_member(x)) return;
      const int at = atomicAdd(&count, 1);
      if (at >= short_capacity()) return;
      shared_at<Real>(memory_.short_values)[at] = x;
      shared_at<uint64_t>(memory_.short_amounts)[at] = selection.amount(x);
    });
    block_.sync();
    return (short_size_ = count) <= short_capacity();
  }

 private:
  __device__ static int short_capacity() { return blockDim.x / kThreadsPerEntry; }

  // The least of the short list whose strictly larger ones leave some of the budget.
  __device__ __forceinline__ Real compare_pairs(const Selection<Real>& selection) const {
    const Real* values = shared_at<Real>(memory_.short_values);
    const uint64_t* amounts = shared_at<uint64_t>(memory_.short_amounts);
    Real kept = selection.high;
    if (warp_id() * kWarp < short_size_ * kThreadsPerEntry) {
      const Real own = values[min<int>(threadIdx.x / kThreadsPerEntry, short_size_ - 1)];
      uint64_t above = 0, total = 0;
#pragma unroll 4
      for (int other = threadIdx.x % kThreadsPerEntry; other < short_size_;
           other += kThreadsPerEntry) {
        const uint64_t amount = amounts[other];
        total += amount;
        if (values[other] > own) above += amount;
      }
#pragma unroll
      for (int step = 1; step < kThreadsPerEntry; step *= 2) {
        above += __shfl_xor_sync(kAllLanes, above, step);
        total += __shfl_xor_sync(kAllLanes, total, step);
      }
      if (above < (selection.left > 0 ? selection.left : selection.settings.top_p_budget(total)))
        kept = own;
    }
    return LogitScale<Real>::value(block_.minimum(LogitScale<Real>::rank(kept)));
  }

  Block& block_;
  const SearchLayout& memory_;
  int size_;
  int short_size_ = 0;
};

}  // namespace jaxfix::cuda
