// The resampling methods that go through the classes in order, and so need no search.
#pragma once

#include "core/ops/resample.h"
#include "cpu/platform/context.h"
#include "cpu/platform/fill.h"
#include "cpu/platform/random.h"
#include "cpu/platform/scratch.h"

namespace jaxfix::cpu {

// Counts the points of core/sampling/resample.h that lie before each class. Point j is below an end
// if j * total + offset < end * draws.
template <class Index>
void draw_systematic(const Context& context, const SampleCall& call, int64_t row,
                     const uint64_t* ends) {
  const int64_t draws = call.draws;
  const uint64_t total = ends[call.classes - 1];
  const uint64_t offset = multiply_high(word64(call.keys.stream(row), Purpose::kDraw, 0), total);
  const auto points_before = [=](int64_t index) {
    if (index == 0) return int64_t{0};
    const Share share(ends[index - 1], draws, total);
    return int64_t{share.copies} + (share.rest > offset);
  };
  Index* out = static_cast<Index*>(call.out.data) + row * draws;
  parallel_for(context, call.classes, kGrain,
               [=](int64_t begin, int64_t end) { fill_runs(out, begin, end, points_before); });
  call.faults[row] = Fault::kNone;
}

// Gives each class its whole copies, and turns `ends` into those of the residual masses. Returns
// the number of draws left open.
inline int64_t take_whole_copies(uint64_t* ends, int64_t classes, int64_t draws, uint32_t* copies) {
  const uint64_t total = ends[classes - 1];
  int64_t open_draws = draws;
  for (int64_t i = classes - 1; i >= 0; --i) {
    if (i > 0) ends[i] -= ends[i - 1];
    open_draws -= copies[i] = Share(ends[i], draws, total).copies;
  }
  uint64_t sum = 0;
  for (int64_t i = 0; i < classes; ++i) {
    ends[i] = sum += Share(ends[i], draws, total).residual_mass(open_draws, total);
  }
  return open_draws;
}

// Fills a row with `open_draws` sorted draws from `ends`, merged with any whole `copies`.
inline void draw_sorted(const SampleCall& call, int64_t row, const uint64_t* ends,
                        const uint32_t* copies, int64_t open_draws, Scratch<uint64_t>& scratch) {
  uint64_t* sums = scratch.reserve(open_draws + 1);
  WordReader words(call.keys.stream(row), Purpose::kSpacing, 0);
  uint64_t all = 0;
  for (int64_t i = 0; i <= open_draws; ++i) sums[i] = all += spacing(words.next(), call.draws);
  const uint64_t total = ends[call.classes - 1];
  for (int64_t i = 0; i < open_draws; ++i) sums[i] = spaced_point(sums[i], all, total);

  int64_t at = row * call.draws, drawn = 0;
  for (int64_t index = 0; index < call.classes; ++index) {
    int64_t count = copies ? copies[index] : 0;
    for (; drawn < open_draws && sums[drawn] < ends[index]; ++drawn) ++count;
    for (; count > 0; --count) call.out.store(at++, index);
  }
  call.faults[row] = Fault::kNone;
}

}  // namespace jaxfix::cpu
