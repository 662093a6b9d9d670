// The Gumbel-max draw of core/sampling/gumbel.h over one row.
#pragma once

#include "core/sampling/gumbel.h"
#include "cuda/rows/tiles.cuh"

namespace jaxfix::cuda {

template <class T>
struct GumbelRow {
  using Real = Wide<T>;
  using Scorer = GumbelScorer<Real>;

  RowView<T> logits;
  uint32_t classes;
  Cutoff<Real> cutoff;
  Scorer scorer;
  Stream stream;

  __device__ __forceinline__ Words<uint32_t> noise_of(uint32_t index) const {
    return stream.block(Purpose::kGumbelHigh, index / kCoarseNoisePerBlock, 0);
  }

  // The lesser of `best` and the class's score.
  __device__ __forceinline__ GumbelScore best_with(uint32_t index, uint32_t coarse,
                                                   GumbelScore best) const {
    if (index >= classes) return best;
    const float weight = scorer.weight(cutoff.apply(logits[index], index));
    if (!Scorer::may_win(coarse, weight, best.reach())) return best;
    return {min(best.bits, Scorer::score(stream, index, coarse, weight).bits)};
  }

  __device__ __forceinline__ GumbelScore best_with(uint32_t index, GumbelScore best) const {
    return best_with(index, coarse_noise(noise_of(index), index), best);
  }

  // The same for a lane's classes from `first`, none of which is heavier than `heaviest`.
  __device__ __forceinline__ GumbelScore best_with_run(uint32_t first, float heaviest,
                                                       GumbelScore best) const {
    static_assert(kRun == 2 * kCoarseNoisePerBlock);
    const Words<uint32_t> low = noise_of(first), high = noise_of(first + kCoarseNoisePerBlock);
    uint32_t pair = UINT32_MAX;
#pragma unroll
    for (int i = 0; i < 4; ++i) pair = __vminu2(pair, __vminu2(low.word[i], high.word[i]));
    if (!Scorer::may_win(min(pair >> 16, pair & 0xffff), heaviest, best.reach())) return best;
    const auto coarse = [&](uint32_t i) {
      return i < kCoarseNoisePerBlock ? coarse_noise(low, i) : coarse_noise(high, i);
    };
    uint32_t contenders = 0;
#pragma unroll
    for (int i = 0; i < kRun; ++i)
      contenders |= Scorer::may_win(coarse(i), heaviest, best.reach()) << i;
#pragma unroll 1
    for (; contenders != 0; contenders &= contenders - 1) {
      const uint32_t i = __ffs(contenders) - 1;
      best = best_with(first + i, coarse(i), best);
    }
    return best;
  }
};

// The tile with the row's top goes first. From then on, a class's coarse noise and its tile's top
// nearly always show that it has lost, and its logit is never read. The whole cluster calls this.
template <class T>
__device__ __forceinline__ uint32_t gumbel_max_of_tiles(Cluster& cluster, Block& block,
                                                        const GumbelRow<T>& gumbel,
                                                        const TileRecord* records,
                                                        uint64_t ordered_top) {
  using Scale = LogitScale<Wide<T>>;
  const uint32_t tiles = (gumbel.classes + kTile - 1) / kTile;
  uint32_t top_tile = UINT32_MAX;
  for (uint32_t tile = threadIdx.x; tile < tiles; tile += blockDim.x) {
    if (records[tile].ordered_top == ordered_top) top_tile = min(top_tile, tile);
  }
  top_tile = block.minimum(top_tile);
  GumbelScore best;
#pragma unroll 1
  for (uint32_t i = top_tile * kTile + threadIdx.x; i < (top_tile + 1) * kTile; i += blockDim.x)
    best = gumbel.best_with(i, best);
  best = {block.minimum(best.bits)};

#pragma unroll 1
  for (uint32_t first = warp_id() * cluster.blocks() + cluster.block(); first < tiles;
       first += cluster.warps() * kWarp) {
    const uint32_t own = first + lane_id() * cluster.warps();
    const auto top =
        own < tiles && own != top_tile ? Scale::value(records[own].ordered_top) : Scale::kAbsent;
    const float heaviest = gumbel.scorer.weight(gumbel.cutoff.apply(top, own * kTile));
#pragma unroll 1
    for (uint32_t waiting = __ballot_sync(kAllLanes, gumbel.scorer.has_score(heaviest));
         waiting != 0; waiting &= waiting - 1) {
      const int lane = __ffs(waiting) - 1;
      const GumbelScore found =
          gumbel.best_with_run((first + lane * cluster.warps()) * kTile + lane_id() * kRun,
                               __shfl_sync(kAllLanes, heaviest, lane), best);
      if (__any_sync(kAllLanes, found.bits != best.bits)) best = {~group_max(~found.bits)};
    }
  }
  return GumbelScore{cluster.minimum(best.bits)}.index();
}

}  // namespace jaxfix::cuda
