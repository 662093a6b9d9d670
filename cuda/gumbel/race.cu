// The tile with the row's top races first. From then on, a class's coarse noise and its tile's top
// nearly always show that it has lost, and its logit is never read.
#include "cuda/collectives/team.cuh"
#include "cuda/gumbel/stages.h"

namespace jaxfix::cuda {

namespace {

template <class T>
struct Field {
  using Real = Wide<T>;
  using Race = GumbelRace<Real>;

  const T* logits;
  uint32_t classes;
  Cutoff<Real> cutoff;
  Race race;
  Stream stream;

  __device__ __forceinline__ Words<uint32_t> noise_of(uint32_t index) const {
    return stream.block(Purpose::kGumbelHigh, index / kCoarseNoisePerBlock, 0);
  }

  // The earlier of `best` and the class's finish.
  __device__ __forceinline__ Finish run(uint32_t index, uint32_t coarse, Finish best) const {
    if (index >= classes) return best;
    const float weight = race.weight(cutoff.apply(widen(logits[index]), index));
    if (!Race::may_win(coarse, weight, best.reach())) return best;
    return {min(best.bits, Race::finish(stream, index, coarse, weight).bits)};
  }

  // The same for a lane's classes from `first`, none of which is heavier than `heaviest`.
  __device__ __forceinline__ Finish run_all(uint32_t first, float heaviest, Finish best) const {
    static_assert(kRun == 2 * kCoarseNoisePerBlock);
    const Words<uint32_t> low = noise_of(first), high = noise_of(first + kCoarseNoisePerBlock);
    uint32_t pair = UINT32_MAX;
#pragma unroll
    for (int i = 0; i < 4; ++i) pair = __vminu2(pair, __vminu2(low.word[i], high.word[i]));
    if (!Race::may_win(min(pair >> 16, pair & 0xffff), heaviest, best.reach())) return best;
#pragma unroll 1
    for (uint32_t i = 0; i < kRun; ++i) {
      const uint32_t coarse =
          i < kCoarseNoisePerBlock ? coarse_noise(low, i) : coarse_noise(high, i);
      if (Race::may_win(coarse, heaviest, best.reach())) best = run(first + i, coarse, best);
    }
    return best;
  }
};

// A cluster for each result row.
template <class T>
__global__ void __launch_bounds__(kMostGumbelThreads, 2)
    race_row(const KeptRows kept, const __grid_constant__ SampleCall call) {
  using Scale = LogitScale<Wide<T>>;
  const uint32_t sharers = call.sharers, distribution = uint32_t(cluster_id()) / sharers;
  const int64_t row = call.row(distribution, uint32_t(cluster_id()) % sharers);
  const Settings settings(call, distribution);
  const Stream stream = call.keys.stream(row);
  Cluster team;
  Block block;
  await_earlier_launch();
  const RowSummary summary = *kept.summaries.of(distribution);
  const auto store = [&](int64_t index) {
    if (team.block() == 0 && threadIdx.x == 0)
      store_draw<T>(call, distribution, row, 0, index, summary, settings);
  };
  if (summary.fault != Fault::kNone) return store(-1);
  const Field<T> field{call.weights_of<T>(distribution),
                       static_cast<uint32_t>(call.classes),
                       kept.cutoffs.of<Scale>(distribution),
                       {Scale::value(summary.top_rank), settings.temperature},
                       stream};
  const TileRecord* records = kept.masses.records.of(distribution);
  const uint32_t tiles = tiles_of(call);

  uint32_t top_tile = UINT32_MAX;
  for (uint32_t tile = threadIdx.x; tile < tiles; tile += blockDim.x) {
    if (records[tile].top_rank == summary.top_rank) top_tile = min(top_tile, tile);
  }
  top_tile = block.minimum(top_tile);
  Finish best;
#pragma unroll 1
  for (uint32_t i = top_tile * kTile + threadIdx.x; i < (top_tile + 1) * kTile; i += blockDim.x)
    best = field.run(i, coarse_noise(field.noise_of(i), i), best);
  best = {block.minimum(best.bits)};

#pragma unroll 1
  for (uint32_t first = warp_id() * team.blocks() + team.block(); first < tiles;
       first += team.warps() * kWarp) {
    const uint32_t own = first + lane_id() * team.warps();
    const auto top =
        own < tiles && own != top_tile ? Scale::value(records[own].top_rank) : Scale::kAbsent;
    const float heaviest = field.race.weight(field.cutoff.apply(top, own * kTile));
#pragma unroll 1
    for (uint32_t waiting = __ballot_sync(kAllLanes, field.race.runs(heaviest)); waiting != 0;
         waiting &= waiting - 1) {
      const int lane = __ffs(waiting) - 1;
      const Finish found = field.run_all((first + lane * team.warps()) * kTile + lane_id() * kRun,
                                         __shfl_sync(kAllLanes, heaviest, lane), best);
      if (__any_sync(kAllLanes, found.bits != best.bits)) best = {~group_max(~found.bits)};
    }
  }
  store(Finish{team.minimum(best.bits)}.index());
}

}  // namespace

void race_kept_classes(const Context& context, const Grid& grid, const SampleCall& call,
                       const KeptRows& kept) {
  dispatch_float(call.dtype, [&](auto element) {
    launch(context, race_row<decltype(element)>, grid, kept, call);
  });
}

}  // namespace jaxfix::cuda
