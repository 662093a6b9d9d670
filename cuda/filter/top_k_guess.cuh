// A guess at the floor of a top-k of thousands, from a sample of the row, as in Floyd and Rivest's
// selection (1975). A wrong guess costs only time.
#pragma once

#include "cuda/filter/long_row.cuh"

namespace jaxfix::cuda {

inline constexpr int kSampleStride = 8;

// The survey's bound admits up to about five times k classes.
__device__ inline bool should_guess_top_k(uint32_t k, uint32_t list_capacity) {
  return k > list_capacity / 5 && k < list_capacity;
}

// Visits this thread's share of one in kSampleStride logits, taken in pieces that memory serves
// whole.
template <class T, class Visit>
__device__ __forceinline__ void for_each_sampled(LongRow<T>& row, Visit visit) {
  constexpr uint32_t kPieceBytes = 64, kPiecePacks = kPieceBytes / sizeof(Pack<T>);
  constexpr uint32_t kPeriodPacks = kPiecePacks * kSampleStride;
  const uint32_t skipped =
      -reinterpret_cast<uintptr_t>(row.logits.stored) % kPieceBytes / sizeof(T);
  const uint4* packs = reinterpret_cast<const uint4*>(row.logits.stored + skipped);
  const uint32_t pieces = (max(row.classes, skipped) - skipped) / (kPeriodPacks * Pack<T>::kSize);
  const uint32_t threads = row.group().warps() * kWarp;
#pragma unroll 4
  for (uint32_t i = row.group().warp() * kWarp + lane_id(); i < pieces * kPiecePacks;
       i += threads) {
    Wide<T> logits[Pack<T>::kSize];
    const uint32_t pack = i / kPiecePacks * kPeriodPacks + i % kPiecePacks;
    unpack(bit_cast<Pack<T>>(__ldg(packs + pack)), logits);
    if (row.logits.has_mask()) {
#pragma unroll
      for (int j = 0; j < Pack<T>::kSize; ++j)
        logits[j] = row.logits[skipped + pack * Pack<T>::kSize + j];
    }
#pragma unroll
    for (const Wide<T> x : logits) visit(x);
  }
}

// A logit that at least k probably reach, and no more than a list holds. It is `low` where too few
// are above that. The whole cluster calls this.
template <class T, class Real = Wide<T>>
__device__ __forceinline__ Real guess_top_k(LongRow<T>& row, Real low, Real top, uint32_t k) {
  const Real bins_low = max(low, top - kUsualSpan);
  const Bins<Real> bins(bins_low, top, Histogram::size());
  const Histogram histogram(shared_at<uint64_t>(row.memory.bins));
  for_each_sampled(row, [&](Real x) { histogram.add_count(bins(x), 1); });
  // The margin is five standard deviations of the sample's count, where the list has room.
  const uint32_t aim = min(k + k / 4 + 256, (k + row.memory.capacity) / 2);
  const int bin = histogram.find(row.group(), aim / kSampleStride);
  row.group().sync();  // Other blocks may still be reading this one's histogram.
  const Real depth = bin / static_cast<Real>(Histogram::size() - 1);
  return depth < 1 ? max(min(top * (1 - depth) + bins_low * depth, top), low) : low;
}

}  // namespace jaxfix::cuda
