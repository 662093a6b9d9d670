// A lower bound on top-k's floor, from the survey alone.
#pragma once

#include "cuda/filter/long_row.cuh"

namespace jaxfix::cuda {

// At least k logits reach this, unless it is the lowest finite value. The whole block calls it.
template <class T>
__device__ __forceinline__ Wide<T> top_k_bound(Block& block, const LongRow<T>& row, Wide<T> top,
                                               uint32_t k) {
  using Real = Wide<T>;
  using Scale = LogitScale<Real>;
  // Bins divide 32 octaves of the distance from the top, so that the logits' scale is no matter.
  const int bits_in_octave = bit_length(Histogram::size() / 32) - 1;
  const auto bin_of = [&](Bits<Real> bits) {
    const uint32_t distance = to_bits(static_cast<float>(top - Scale::value(bits)));
    const int bin = (distance >> (kFractionBits<float> - bits_in_octave)) -
                    ((kExponentBias<float> - 20) << bits_in_octave);
    return min(max(bin, 0), Histogram::size() - 1);
  };
  // Calls visit(a finite logit's ordered bits, how many more logits reach it).
  const auto for_each_bound = [&](auto visit) {
    row.for_each_record([&](int tile) {
      const TileRecord record = row.records[tile];
      const auto visit_finite = [&](Bits<Real> bits, uint32_t more) {
        if (bits > Scale::ordered_bits(Scale::kAbsent)) visit(bits, more);
      };
      visit_finite(record.ordered_top, 1);
      if (row.survey == Survey::kMasses) return;
      // TileLeaders stand in the same words, and each is one more class.
      const auto bounds = bit_cast<TileBounds>(record);
      const bool leaders = row.survey == Survey::kLeaders;
      visit_finite(Bits<Real>{bounds.of_4} << kBitsBelowHighWord<Real>, leaders ? 1 : 4 - 1);
      visit_finite(Bits<Real>{bounds.of_16} << kBitsBelowHighWord<Real>, leaders ? 1 : 16 - 4);
    });
  };
  const Histogram histogram(shared_at<uint64_t>(row.memory.bins));
  for_each_bound([&](Bits<Real> bits, uint32_t more) { histogram.add_count(bin_of(bits), more); });
  const int bin = histogram.find(block, k);
  if (bin == Histogram::size()) return -kLargest<Real>;
  Bits<Real> least = Scale::ordered_bits(top);
  for_each_bound([&](Bits<Real> bits, uint32_t) {
    if (bin_of(bits) <= bin) least = min(least, bits);
  });
  return Scale::value(block.minimum(least));
}

}  // namespace jaxfix::cuda
