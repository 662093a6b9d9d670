// One pass over a long row, which splits a selection's window at a range of logits and sums each
// part exactly.
#pragma once

#include "cuda/filter/long_row.cuh"

namespace jaxfix::cuda {

// The logits from `low` up to just under `over`.
template <class Real>
struct Range {
  Real low, over;
};

// The amounts from the row's top down to a range, to the end of that, and to the end of the window.
template <class Amount>
struct Split {
  Amount above = 0, through = 0, all = 0;
};

template <class T, class Real, class AmountOf>
__device__ __forceinline__ void add_to_split(Split<uint64_t>& split, const Run<T, true>& run,
                                             Real low, Range<Real> range, AmountOf amount_of) {
  Split<decltype(amount_of(low))> own;
#pragma unroll
  for (const Real x : run.value) {
    const auto amount = amount_of(x);
    if (x >= range.over) own.above += amount;
    if (x >= range.low) own.through += amount;
    if (x >= low) own.all += amount;
  }
  split.above += own.above, split.through += own.through, split.all += own.all;
}

// With `lists`, the row's list becomes the classes in the range. Without, the range shrinks to its
// least and largest member.
template <class T, class Real = Wide<T>>
__device__ __forceinline__ Split<uint64_t> split_window(LongRow<T>& row,
                                                        const Selection<Real>& selection,
                                                        Range<Real>& range, bool lists) {
  using Scale = LogitScale<Real>;
  Split<uint64_t> own;
  Real least = kLargest<Real>, most = -kLargest<Real>;
  row.start_list();
  row.for_each_tile(row.reaches(selection.low), [&](int tile, const Run<T, true>& run) {
    if (selection.by_mass) {
      add_to_split(own, run, selection.low, range, selection.mass);
    } else {
      add_to_split(own, run, selection.low, range, [](Real) { return uint32_t{1}; });
    }
    const auto is_member = [&](Real x) { return (x >= range.low) & (x < range.over); };
    if (lists) {
      row.append(tile, run, is_member);
      return;
    }
#pragma unroll
    for (const Real x : run.value) {
      least = fmin(least, is_member(x) ? x : least), most = fmax(most, is_member(x) ? x : most);
    }
  });
  Cluster& cluster = row.group();
  if (lists) {
    row.finish_list();
  } else {
    range = {Scale::value(cluster.minimum(Scale::ordered_bits(least))),
             nextafter(Scale::value(cluster.maximum(Scale::ordered_bits(most))), kInfinity<Real>)};
  }
  return {cluster.sum(own.above), cluster.sum(own.through), cluster.sum(own.all)};
}

}  // namespace jaxfix::cuda
