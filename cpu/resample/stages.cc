#include "cpu/resample/stages.h"

#include "cpu/platform/fill.h"
#include "cpu/platform/random.h"

namespace jaxfix::cpu {
namespace {

// Counts the points of core/sampling/resample.h that lie before each class.
template <class Index>
void count_points(const Context& context, const SampleCall& call, int64_t row,
                  const uint64_t* ends) {
  const int64_t draws = call.draws;
  const uint64_t total = ends[call.classes - 1];
  const uint64_t offset = multiply_high(word64(call.keys.stream(row), Purpose::kDraw, 0), total);
  const Shares shares(draws, total);
  const auto points_before = [=](int64_t index) -> int64_t {
    return index == 0 ? 0 : shares.points_below(ends[index - 1], [=](uint32_t) { return offset; });
  };
  Index* out = static_cast<Index*>(call.out.data) + row * draws;
  parallel_for(context, call.classes, kGrain,
               [=](int64_t begin, int64_t end) { fill_repeats(out, begin, end, points_before); });
}

// One for each open draw.
const uint64_t* place_sorted_points(const Stream& stream, int64_t draws, const Allotment& allotment,
                                    Scratch<uint64_t>& scratch) {
  const int64_t count = allotment.open_draws;
  const uint64_t total = allotment.ends.total();
  uint64_t* sums = scratch.reserve(count + 1);
  WordReader words(stream, Purpose::kSpacing, 0);
  uint64_t all = 0;
  for (int64_t i = 0; i <= count; ++i) sums[i] = all += spacing(words.next(), draws);
  for (int64_t i = 0; i < count; ++i) sums[i] = spaced_point(sums[i], all, total);
  return sums;
}

void merge_points(const uint64_t* points, const Allotment allotment, Indices out, int64_t at) {
  const auto [ends, classes] = allotment.ends;
  int64_t drawn = 0;
  for (int64_t index = 0; index < classes; ++index) {
    int64_t count = allotment.copies ? allotment.copies[index] : 0;
    for (; drawn < allotment.open_draws && points[drawn] < ends[index]; ++drawn) ++count;
    for (; count > 0; --count) out.store(at++, index);
  }
}

}  // namespace

void draw_systematic(const Context& context, const ThreadPlan& sharers, const SampleCall& call,
                     int64_t distribution, ClassEnds ends) {
  parallel_rows(context, sharers, [&](const Context& inner, int64_t begin, int64_t end) {
    for (int64_t sharer = begin; sharer < end; ++sharer) {
      const int64_t row = call.row(distribution, sharer);
      (call.out.wide ? count_points<int64_t> : count_points<int32_t>)(inner, call, row, ends.ends);
      call.faults[row] = Fault::kNone;
    }
  });
}

Allotment allot_whole_copies(ClassEnds row, int64_t draws, Scratch<uint32_t>& scratch) {
  const auto [ends, classes] = row;
  const uint64_t total = row.total();
  const Shares shares(draws, total);
  uint32_t* copies = scratch.reserve(classes);
  int64_t open_draws = draws;
  for (int64_t i = classes - 1; i >= 0; --i) {
    if (i > 0) ends[i] -= ends[i - 1];
    open_draws -= copies[i] = shares.allotted(ends[i]).copies;
  }
  uint64_t sum = 0;
  for (int64_t i = 0; i < classes; ++i) {
    ends[i] = sum += shares.allotted(ends[i]).residual_mass(open_draws, total);
  }
  return {copies, open_draws, row};
}

void draw_sorted(const Context& context, const ThreadPlan& sharers, const SampleCall& call,
                 int64_t distribution, const Allotment& allotment) {
  parallel_rows(context, sharers, [&](const Context&, int64_t begin, int64_t end) {
    Scratch<uint64_t> scratch;
    for (int64_t sharer = begin; sharer < end; ++sharer) {
      const int64_t row = call.row(distribution, sharer);
      const uint64_t* points =
          place_sorted_points(call.keys.stream(row), call.draws, allotment, scratch);
      merge_points(points, allotment, call.out, row * call.draws);
      call.faults[row] = Fault::kNone;
    }
  });
}

}  // namespace jaxfix::cpu
