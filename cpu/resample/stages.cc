#include "cpu/resample/stages.h"

#include "cpu/platform/fill.h"
#include "cpu/platform/random.h"

namespace jaxfix::cpu {
namespace {

// Counts the points of core/sampling/resample.h that lie before each class.
template <class Index>
void count_points(const Context& context, const SampleCall& call, int64_t row,
                  const TiledEnds& tiles) {
  const int64_t classes = call.classes, tile_count = ceil_div(classes, kTile);
  const uint64_t total = tiles.tile_ends[tile_count - 1];
  const uint64_t offset = multiply_high(word64(call.keys.stream(row), Purpose::kDraw, 0), total);
  const auto points_below = [shares = Shares(call.draws, total), offset](uint64_t end) {
    return shares.points_below(end, [=](uint32_t) { return offset; });
  };
  Index* out = static_cast<Index*>(call.out.data) + row * call.draws;
  const auto count_in_tiles = [&, points_below, out](int64_t begin, int64_t end) {
    const int64_t stop = points_below(tiles.tile_ends[end - 1]);
    alignas(64) uint64_t buffer[kTile];
    uint32_t starts[kTile + 1];
    for (int64_t tile = begin; tile < end; ++tile) {
      starts[0] = tile > 0 ? points_below(tiles.tile_ends[tile - 1]) : 0;
      if (starts[0] == points_below(tiles.tile_ends[tile])) continue;
      const int64_t first = tile * kTile, size = min<int64_t>(kTile, classes - first);
      const uint64_t* ends = tiles.class_ends(tile, buffer);
      for (int64_t i = 0; i < size; ++i) starts[i + 1] = points_below(ends[i]);
      fill_repeats(out, first, first + size, stop,
                   [&](int64_t index) { return starts[index - first]; });
    }
  };
  parallel_for(context, tile_count, kGrain / kTile, count_in_tiles);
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
                     int64_t distribution, const TiledEnds& ends) {
  parallel_rows(context, sharers, [&](const Context& inner, int64_t begin, int64_t end) {
    for (int64_t sharer = begin; sharer < end; ++sharer) {
      const int64_t row = call.row(distribution, sharer);
      (call.out.wide ? count_points<int64_t> : count_points<int32_t>)(inner, call, row, ends);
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
