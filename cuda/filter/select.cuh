// Weighted selection: the logit at which a budget runs out, going down from the top.
//
// Histograms narrow a window of values until its members fit in a list, as in bucket selection
// (Alabi and others, 2012). A window ends at its least and largest member, so ties end the search
// and a far-off mask costs one more round. The last few members are compared in pairs.
#pragma once

#include "cuda/collectives/histogram.cuh"
#include "cuda/filter/short_list.cuh"

namespace jaxfix::cuda {

static_assert(kBinsPerThread * kWarp == Histogram::kBinsPerWarp);

// Logits this far below the top share the last bin of a first histogram by count.
inline constexpr float kUsualSpan = 32;

// What one filter seeks, and how far the search has come. top-k counts classes, and top-p weighs
// them.
template <class Real>
struct Selection {
  bool by_mass;
  NucleusMass<Real> mass;
  Settings settings;
  Real low, high;  // The window, which holds the floor.
  // What the logits above the window leave of the budget. 0 until top-p has its total.
  uint64_t left;

  __device__ __forceinline__ uint64_t amount(Real x) const { return by_mass ? mass(x) : 1; }

  __device__ __forceinline__ bool holds(Real x) const { return (x >= low) & (x <= high); }

  // Where the first histogram ends. Anything lower joins its last bin.
  __device__ Real likely_low(uint32_t classes) const {
    return max(low, by_mass ? settings.top_p_reach(high, classes) : high - kUsualSpan);
  }

  // Once the window holds one value.
  __device__ Boundary<Real> among_ties() const {
    return {low, settings.first_ties ? ties_within(left, 0, amount(low)) : kEveryTie};
  }
};

// A row's selections, in order. They are turns of a loop around one copy of the selection's code,
// so that a later one finds it in the instruction cache.
enum class FilterStep {
  kCutByCount,            // top-k.
  kCutByMass,             // top-p, among the classes that top-k has left.
  kRetryWithExactBudget,  // top-p again, if an estimated budget left its boundary in doubt.
  kDone,
};

__device__ __forceinline__ FilterStep first_step(bool has_top_k, bool has_top_p) {
  return has_top_k   ? FilterStep::kCutByCount
         : has_top_p ? FilterStep::kCutByMass
                     : FilterStep::kDone;
}

// After a step whose boundary stands.
__device__ __forceinline__ FilterStep step_after(FilterStep step, bool has_top_p) {
  return step == FilterStep::kCutByCount && has_top_p ? FilterStep::kCutByMass : FilterStep::kDone;
}

// top-k's selection, among the logits from `low` up.
template <class Real>
__device__ __forceinline__ Selection<Real> cut_by_count(const Settings& settings, Real low,
                                                        Real top) {
  const NucleusMass<Real> unused(top, settings.temperature);
  const uint32_t budget = settings.top_k;
  return {/*by_mass=*/false, unused, settings, low, top, budget};
}

// Logits in a block's shared memory, in no order. The whole block calls these.
template <class Real>
class ListedLogits {
 public:
  __device__ ListedLogits(Block& block, const SearchLayout& memory, int size)
      : block_(block),
        values_(shared_at<Real>(memory.values)),
        bins_(shared_at<uint64_t>(memory.bins)),
        size_(size),
        few_(block, memory) {}

  // They must amount to the budget. About `members` of them are in the window.
  __device__ __forceinline__ Boundary<Real> select(Selection<Real> selection, Real bins_low,
                                                   int members) {
    const Settings& settings = selection.settings;
    if (!shortlist(selection, bins_low, members > few_.capacity())) return selection.among_ties();
    const auto entry = few_.rank(settings.first_ties);
    if (selection.left == 0) selection.left = settings.top_p_budget(block_.sum(entry.amount));
    return few_.boundary(entry, entry.before < selection.left, settings.first_ties);
  }

  // top-k and top-p from one ranking, if a short list has room for what top-k may keep. The list
  // must have k logits from `low` up, in a row of at most kUnshiftedClasses.
  __device__ __forceinline__ bool select_few(const Settings& settings, Real low, Real top,
                                             Boundary<Real>& boundary) {
    const uint32_t k = settings.top_k;
    if (k > few_.capacity()) return false;
    const Bins<Real> bins(max(low, top - kUsualSpan), top, Histogram::size());
    int last_bin = Histogram::size();
    if (size_ > max<int>(2 * k, few_.capacity() / 2)) {
      const Histogram histogram(bins_);
      for_each(low, [&](Real x) {
        if (x >= low) histogram.add_count(bins(x), 1);
      });
      last_bin = histogram.find(block_, k);
    }
    // An amount is a count above a mass, so that one sum serves both filters.
    constexpr int kCountShift = 52;
    constexpr uint64_t kOne = uint64_t{1} << kCountShift;
    const NucleusMass<Real> mass(top, settings.temperature);
    const auto is_member = [&](Real x) { return x >= low && bins(x) <= last_bin; };
    if (!few_.fill(values_, size_, is_member, [&](Real x) { return kOne + mass(x); })) return false;
    const auto entry = few_.rank(settings.first_ties);
    bool kept = entry.before >> kCountShift < k;
    if (settings.has_top_p())
      kept &= entry.before % kOne < settings.top_p_budget(block_.sum(kept * (entry.amount % kOne)));
    boundary = few_.boundary(entry, kept, settings.first_ties);
    return true;
  }

  // What total_kept asks of a source.
  __device__ Block& group() const { return block_; }

  template <class Visit>
  __device__ __forceinline__ void for_each(Real, Visit visit) const {
#pragma unroll 1
    for (int i = threadIdx.x; i < size_; i += blockDim.x) visit(values_[i]);
  }

 private:
  // Narrows the window until the short list has room for its members or, giving false, until it
  // holds one value. With `binned` false, it first tries the window as it is.
  __device__ __forceinline__ bool shortlist(Selection<Real>& selection, Real bins_low,
                                            bool binned) {
    using Scale = LogitScale<Real>;
#pragma unroll 1
    for (;; binned = true, bins_low = selection.low) {
      const Bins<Real> bins(bins_low, selection.high, Histogram::size());
      int bin = 0;
      if (binned) {
        const Histogram histogram(bins_);
        for_each(selection.low, [&](Real x) {
          if (selection.holds(x)) histogram.add(bins(x), selection.amount(x));
        });
        bin = histogram.find(block_, selection.left, [&](uint64_t total) {
          return selection.settings.top_p_budget(total);
        });
      }
      const auto is_member = [&](Real x) {
        return selection.holds(x) && (!binned || bins(x) == bin);
      };
      if (few_.fill(values_, size_, is_member, [&](Real x) { return selection.amount(x); }))
        return true;
      Real least = selection.high, most = selection.low;
      for_each(selection.low, [&](Real x) {
        if (is_member(x)) least = min(least, x), most = max(most, x);
      });
      selection.low = Scale::value(block_.minimum(Scale::ordered_bits(least)));
      selection.high = Scale::value(block_.maximum(Scale::ordered_bits(most)));
      if (selection.low == selection.high) return false;
    }
  }

  Block& block_;
  const Real* values_;
  uint64_t* bins_;
  int size_;
  ShortList<Real> few_;
};

// The sum of the amounts of what a boundary keeps. The source must visit all of it from `low` up.
template <class Real, class Source, class AmountOf>
__device__ __forceinline__ uint64_t total_kept(Source&& source, const Boundary<Real>& boundary,
                                               Real low, AmountOf amount_of) {
  const bool every_tie = boundary.ties == kEveryTie;
  uint64_t sum = 0;
  source.for_each(max(low, boundary.floor), [&](Real x) {
    if (x > boundary.floor || (every_tie && x == boundary.floor)) sum += amount_of(x);
  });
  return source.group().sum(sum) + (every_tie ? 0 : boundary.ties * amount_of(boundary.floor));
}

}  // namespace jaxfix::cuda
