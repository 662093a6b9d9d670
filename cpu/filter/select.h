// Weighted selection: going down the logits, finds where their measure, a count or a mass, reaches
// a budget.
//
// As in Floyd and Rivest's SELECT (1975), a sample gives a pivot just past the boundary, and only
// the smaller side of it is listed. Pivots come from ranks in the sample and ties are only counted,
// so masks, ties and the logits' range cost nothing extra. The sample decides no result.
#pragma once

#include <optional>

#include "cpu/filter/candidates.h"
#include "cpu/filter/tuning.h"

namespace jaxfix::cpu {

struct CountMeasure {
  template <class Real>
  uint64_t operator()(Real) const {
    return 1;
  }
};

// The logit at which the budget is reached, and what the larger ones leave of it: at least 1.
template <class Real>
struct Boundary {
  Real logit;
  uint64_t budget_left;
};

// The list that a round reads must outlast the one that it writes.
template <class Real>
class ListScratch {
 public:
  Real* next(int64_t size) { return lists_[turn_ ^= 1].reserve(size); }

 private:
  Scratch<Real> lists_[2];
  int turn_ = 0;
};

// Up to kSortedLogits, from the largest down, with their measures. Counting the larger ones
// vectorises, and has no branch to mispredict.
template <class Real>
struct SortedLogits {
  Real logits[kSortedLogits];
  uint64_t measures[kSortedLogits];

  template <class LogitAt, class Measure>
  JAXFIX_INLINE SortedLogits(int size, LogitAt logit_at, const Measure& measure) {
    Real unsorted[kSortedLogits];
    for (int i = 0; i < size; ++i) unsorted[i] = logit_at(i);
    Bits<Real> larger[kSortedLogits] = {};
    using V = Native<Real>;
    const int padded = round_up(size, kLaneCount<V>);
    std::fill(unsorted + size, unsorted + padded, 0);
    for (int first = 0; first < padded; first += kLaneCount<V>) {
      V own;
      memcpy(&own, unsorted + first, sizeof(own));
      Bits<V> count{};
      for (int i = 0; i < size; ++i) count = unsorted[i] > own ? count + 1 : count;
      memcpy(larger + first, &count, sizeof(count));
    }
    int ties[kSortedLogits] = {};
    for (int i = 0; i < size; ++i) logits[larger[i] + ties[larger[i]]++] = unsorted[i];
    for (int i = 0; i < size; ++i) measures[i] = measure(logits[i]);
  }
};

template <class Real, class Measure>
class Selection {
 public:
  // `total` is the measure of all the candidates, and 1 <= budget <= total.
  Selection(const Measure& measure, uint64_t total, uint64_t budget, ListScratch<Real>& scratch)
      : measure_(measure), total_(total), budget_(budget), scratch_(scratch) {}

  // A list in the scratch must be the last one taken from it.
  template <class Candidates>
  Boundary<Real> among(const Candidates& candidates) {
    std::optional<Boundary<Real>> boundary = narrow(candidates);
    while (!boundary) boundary = narrow(LogitList<Real>(listed_));
    return *boundary;
  }

 private:
  struct Split {
    Real pivot;
    Side side;  // Where the boundary is likely to be.
  };

  // Finds the boundary, or else lists fewer candidates that hold it.
  template <class Candidates>
  std::optional<Boundary<Real>> narrow(const Candidates& candidates) {
    if (candidates.size() <= kSortedLogits) return by_sorting(candidates);
    const auto [pivot, side] = likely_split(candidates);
    Real* out = scratch_.next(candidates.size());
    listed_ = candidates.list(side, pivot, out);
    const uint64_t listed = listed_.total(measure_);
    const bool above = side == Side::kAbove;
    if (above ? listed >= budget_ : total_ - listed < budget_) {
      keep(side, listed);
      return std::nullopt;
    }
    const uint64_t tied = measure_(pivot) * candidates.ties(pivot), rest = total_ - listed - tied;
    const uint64_t larger = above ? listed : rest;
    if (larger < budget_ && larger + tied >= budget_)
      return Boundary<Real>{pivot, budget_ - larger};
    const Side other = above ? Side::kBelow : Side::kAbove;
    listed_ = candidates.list(other, pivot, out);
    keep(other, rest);
    return std::nullopt;
  }

  void keep(Side side, uint64_t measure) {
    if (side == Side::kBelow) budget_ -= total_ - measure;
    total_ = measure;
  }

  template <class Candidates>
  Boundary<Real> by_sorting(const Candidates& candidates) const {
    const SortedLogits<Real> sorted(
        candidates.size(), [&](int i) { return candidates[i]; }, measure_);
    int at = 0;
    uint64_t left = budget_;
    for (; sorted.measures[at] < left; ++at) left -= sorted.measures[at];
    const Real logit = sorted.logits[at];
    while (at > 0 && sorted.logits[at - 1] == logit) left += sorted.measures[--at];
    return {logit, left};
  }

  // A sample can miss the few logits that hold most of the mass, but it tells the mass of the many
  // low ones well. So the boundary is placed from below.
  template <class Candidates>
  Split likely_split(const Candidates& candidates) const {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;  // Its multiples follow no period.
    const int64_t size = candidates.size();
    const SortedLogits<Real> sample(
        kSortedLogits,
        [&](int i) { return candidates[multiply_high((size + i) * kGoldenRatio, size)]; },
        measure_);
    const uint64_t spare = static_cast<double>(total_ - budget_) * kSortedLogits / size;
    int at = kSortedLogits - 1;
    for (uint64_t below = 0; at > 0 && (below += sample.measures[at]) <= spare;) --at;
    if (at < kSortedLogits / 2) return {sample.logits[at + pivot_margin(at)], Side::kAbove};
    return {sample.logits[at - pivot_margin(kSortedLogits - 1 - at)], Side::kBelow};
  }

  const Measure measure_;
  uint64_t total_;
  uint64_t budget_;
  ListScratch<Real>& scratch_;
  LogitList<Real> listed_ = {};
};

}  // namespace jaxfix::cpu
