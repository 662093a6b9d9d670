#include "core/ops/resample.h"

#include "cpu/draw/stages.h"
#include "cpu/resample/stages.h"

namespace jaxfix::cpu {
namespace {

template <class T, bool kLog>
void resample_in_order(const Context& context, ResampleRoute route, const SampleCall& call,
                       int64_t begin, int64_t end) {
  const ThreadPlan sharers = plan_sharer_threads(context, call);
  Scratch<uint64_t> tiles, class_ends;
  Scratch<uint32_t> copies;
  for (int64_t distribution = begin; distribution < end; ++distribution) {
    const Settings settings(call, distribution);
    const auto weighed = weigh_row<kLog>(context, row_of<T>(call, distribution), settings, tiles);
    if (weighed.summary.fault != Fault::kNone) {
      fail_draws(call, distribution, weighed.summary.fault);
      continue;
    }
    ClassEnds ends{};
    if (route != ResampleRoute::kCount || call.sharers > 1)
      ends = write_class_ends(context, weighed, class_ends.reserve(call.classes));
    if (route == ResampleRoute::kCount) {
      const auto ends_in = [&](int64_t tile, uint64_t* buffer) {
        if (ends.ends) return ends.ends + tile * kTile;
        write_ends_in_tile(weighed, tile, buffer);
        return buffer;
      };
      draw_systematic(context, sharers, call, distribution, {weighed.tile_ends, ends_in});
    } else {
      const Allotment allotment = call.method == Method::kResidual
                                      ? allot_whole_copies(ends, call.draws, copies)
                                      : Allotment{nullptr, call.draws, ends};
      draw_sorted(context, sharers, call, distribution, allotment);
    }
  }
}

}  // namespace

void resample(const Context& context, const SampleCall& call) {
  const bool needs_table = !suits_short_rows(call) && !suits_tiles(call);
  const ResampleRoute route = plan_resample(context, call, needs_table).route;
  if (route == ResampleRoute::kLookup) {
    return draw_with_replacement(context, plan_draw(context, call), call);
  }
  const ThreadPlan threads = plan_draw_threads(context, call);
  dispatch_weighted(call, [&](auto element, auto log) {
    parallel_rows(context, threads, [&](const Context& inner, int64_t begin, int64_t end) {
      resample_in_order<decltype(element), decltype(log)::value>(inner, route, call, begin, end);
    });
  });
}

}  // namespace jaxfix::cpu
