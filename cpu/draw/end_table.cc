#include "cpu/draw/end_table.h"

#include "cpu/platform/fill.h"

namespace jaxfix::cpu {

EndTable write_guide(const Context& context, GuideRoute route, int bits, ClassEnds row,
                     Scratch<uint32_t>& scratch) {
  const uint64_t* ends = row.ends;
  std::fill_n(row.ends + row.classes, kEndWindow, row.total());
  const int shift = bit_length(row.total()) - bits;
  const auto buckets_before = [=](int64_t index) {
    return index > 0 ? (ends[index - 1] + (uint64_t{1} << shift) - 1) >> shift : 0;
  };
  uint32_t* guide = scratch.reserve((int64_t{1} << bits) + 1);
  const int64_t buckets = buckets_before(row.classes), last = row.classes - 1;
  guide[buckets] = last;
  if (route == GuideRoute::kFill) {
    parallel_for(context, row.classes, kGrain, [=](int64_t begin, int64_t end) {
      fill_repeats(guide, begin, end, buckets_before);
    });
  } else {
    parallel_for(context, buckets, kGrain / kClassesPerBucketSearch,
                 [=](int64_t begin, int64_t end) {
                   for (uint64_t bucket = begin; bucket < uint64_t(end); ++bucket) {
                     guide[bucket] = partition_point(
                         int64_t{0}, last, [=](int64_t i) { return ends[i] <= bucket << shift; });
                   }
                 });
  }
  return {ends, guide, shift};
}

}  // namespace jaxfix::cpu
