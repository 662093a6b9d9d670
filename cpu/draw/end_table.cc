#include "cpu/draw/end_table.h"

#include "cpu/platform/fill.h"

namespace jaxfix::cpu {

EndTable write_guide(const Context& context, int bits, ClassEnds row, Scratch<uint32_t>& scratch) {
  const uint64_t* ends = row.ends;
  std::fill_n(row.ends + row.classes, kEndWindow, row.total());
  const int shift = bit_length(row.total()) - bits;
  const auto buckets_before = [=](int64_t index) {
    return index > 0 ? (ends[index - 1] + (uint64_t{1} << shift) - 1) >> shift : 0;
  };
  uint32_t* guide = scratch.reserve((int64_t{1} << bits) + 1);
  guide[buckets_before(row.classes)] = row.classes - 1;
  parallel_for(context, row.classes, kGrain, [=](int64_t begin, int64_t end) {
    fill_repeats(guide, begin, end, buckets_before(end), buckets_before);
  });
  return {ends, guide, shift};
}

}  // namespace jaxfix::cpu
