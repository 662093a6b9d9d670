// Narrows a selection's window over a whole row, where its candidates are too many to list.
//
// A round takes two passes. The first only counts classes into bins, which needs no exponential,
// and which the hardware does as fast for ties as for distinct values. The counts suggest the bins
// where the budget runs out. The second pass lists those and sums exactly, so a wrong guess costs
// only another round.
#pragma once

#include "cuda/filter/split.cuh"

namespace jaxfix::cuda {

// A thread's share of a histogram of the window, and where it starts among all.
template <class Real>
struct BinCounts {
  static constexpr int kOwn = 2 * kBinsPerThread;
  __device__ static int size() { return kOwn * blockDim.x; }

  uint32_t counts[kOwn] = {};
  Block::Scanned<uint32_t> ranks;

  // The whole cluster calls this, and syncs before it next writes its bins.
  template <class T>
  __device__ __forceinline__ BinCounts(Block& block, LongRow<T>& row,
                                       const Selection<Real>& selection, const Bins<Real>& bins) {
    uint4* own = shared_at<uint4>(row.memory.bins) + threadIdx.x;
    *own = {};
    __syncthreads();
    row.for_each(selection.low, [&](Real x) {
      const int bin = bins(x);  // A branch around the others would cost more than counting them.
      atomicAdd(shared_at<uint32_t>(row.memory.bins) + (selection.holds(x) ? bin : size()), 1);
    });
    row.group().sync();
#pragma unroll 4
    for (int other = 0; other < row.group().blocks(); ++other) {
      const uint4 more = *row.group().in_block(own, other);
      counts[0] += more.x, counts[1] += more.y, counts[2] += more.z, counts[3] += more.w;
    }
    ranks = block.scan(counts[0] + counts[1] + counts[2] + counts[3]);
  }
};

// Classes in order of rank, from `begin` up to `end`.
struct Ranks {
  uint32_t begin, end;
};

// Those of the bin where aim(the window's amount) runs out, if every class were at its bin's
// centre.
template <class Real, class Aim>
__device__ __forceinline__ Ranks likely_ranks(Block& block, const BinCounts<Real>& bins,
                                              const Selection<Real>& selection, Real bins_low,
                                              Aim aim) {
  __shared__ Ranks found;
  constexpr int kOwn = BinCounts<Real>::kOwn;
  uint64_t amounts[kOwn], own = 0;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const Real depth = (threadIdx.x * kOwn + i) / static_cast<Real>(bins.size() - 1);
    const Real centre = min(selection.high * (1 - depth) + bins_low * depth, selection.high);
    const uint64_t most = uint64_t{1} << (62 - bit_length(bins.counts[i]));  // Against overflow.
    own += amounts[i] = bins.counts[i] * min(max<uint64_t>(selection.amount(centre), 1), most);
  }
  auto [before, total] = block.scan(own);
  const uint64_t budget = min(max<uint64_t>(aim(total), 1), total);
  uint32_t rank = bins.ranks.before;
#pragma unroll
  for (int i = 0; i < kOwn; before += amounts[i], rank += bins.counts[i++]) {
    if (before < budget && budget <= before + amounts[i]) found = {rank, rank + bins.counts[i]};
  }
  __syncthreads();
  return found;
}

// The least logit from `low` up whose bin is before `bin`, or the one after `high`. A warp splits
// the search 32 ways.
template <class Real>
__device__ __forceinline__ Real start_of_bins(const Bins<Real>& bins, int bin, Real low,
                                              Real high) {
  using Scale = LogitScale<Real>;
  const Bits<Real> least = Scale::ordered_bits(low), span = Scale::ordered_bits(high) - least;
  Bits<Real> skipped = 0;
#pragma unroll 1
  for (int shift = max(bit_length(span) - 1, 0) / 5 * 5; shift >= 0; shift -= 5) {
    const Bits<Real> steps = lane_id() + 1, last = skipped + (steps << shift) - 1;
    const bool before =
        steps <= (span + 1 - skipped) >> shift && bins(Scale::value(least + last)) >= bin;
    skipped += Bits<Real>(__popc(__ballot_sync(kAllLanes, before))) << shift;
  }
  return Scale::value(least + skipped);
}

// The range of the bins that lie wholly within some ranks.
template <class Real>
__device__ __forceinline__ Range<Real> range_within(Block& block, const BinCounts<Real>& counts,
                                                    const Selection<Real>& selection,
                                                    const Bins<Real>& bins, Ranks ranks) {
  uint32_t rank = counts.ranks.before, first = 0, end = 0;
#pragma unroll
  for (const uint32_t count : counts.counts) {
    first += rank < ranks.begin;
    end += (rank += count) <= ranks.end;
  }
  const uint64_t both = block.sum(join_words(first, end));
  return {start_of_bins(bins, both >> 32, selection.low, selection.high),
          start_of_bins(bins, static_cast<uint32_t>(both), selection.low, selection.high)};
}

enum class Narrowed { kListed, kOneValue, kBudgetUnspent };

// `likely_budget` is a guess at top-p's, or 0. The whole cluster calls this.
template <class T, class Real = Wide<T>>
__device__ __forceinline__ Narrowed narrow_window(Block& block, LongRow<T>& row,
                                                  Selection<Real>& selection, Real bins_low,
                                                  uint64_t likely_budget) {
  const uint32_t capacity = row.memory.capacity;
  uint64_t spent = 0;      // By the logits above the window, which starts at the top.
  uint64_t in_window = 0;  // Known from the second round.
#pragma unroll 1
  for (;; bins_low = selection.low) {
    const Bins<Real> bins(bins_low, selection.high, BinCounts<Real>::size());
    const BinCounts<Real> counts(block, row, selection, bins);
    if (!selection.by_mass && counts.ranks.total < selection.left) {
      selection.left -= counts.ranks.total;
      row.group().sync();
      return Narrowed::kBudgetUnspent;
    }
    Ranks ranks = likely_ranks(block, counts, selection, bins_low, [&](uint64_t total) -> uint64_t {
      // As a share of the whole, the guess is best near either end, where a miss leaves the floor.
      if (selection.by_mass && in_window > 0) return 1.0 * selection.left / in_window * total;
      if (selection.left > 0) return selection.left;
      return likely_budget > 0 ? likely_budget : selection.settings.top_p_budget(total);
    });
    const uint32_t size = ranks.end - ranks.begin;
    const uint32_t margin =
        selection.by_mass && size < capacity / 2 ? (capacity / 2 - size) / 2 : 0;
    ranks.end += margin;
    // A list from the top serves the later steps too.
    ranks.begin = ranks.end <= capacity ? 0 : ranks.begin - margin;
    const bool fits = size <= capacity;
    Range<Real> range = range_within(block, counts, selection, bins, ranks);
    const Split<uint64_t> split = split_window(row, selection, range, fits);
    if (selection.left == 0) selection.left = selection.settings.top_p_budget(split.all);
    const uint64_t budget = spent + selection.left;
    if (budget <= split.above) {
      selection.low = range.over, in_window = split.above - spent;
      continue;
    }
    const bool found = budget <= split.through;
    spent = found ? split.above : split.through;
    in_window = (found ? split.through : split.all) - spent;
    selection.left = budget - spent;
    selection.high = nextafter(found ? range.over : range.low, -kInfinity<Real>);
    if (!found) continue;
    selection.low = range.low;
    if (fits) return Narrowed::kListed;
    if (selection.low == selection.high) return Narrowed::kOneValue;
  }
}

}  // namespace jaxfix::cuda
