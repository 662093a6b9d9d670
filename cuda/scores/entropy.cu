#include "cuda/rows/tile_pass.cuh"
#include "cuda/scores/stages.h"

namespace jaxfix::cuda {

namespace {

template <class T>
__global__ void __launch_bounds__(kPassThreads,
                                  sizeof(T) < 8 ? kResidentThreads / 2 / kPassThreads : 1)
    write_depth_sums(const TilePass pass, const Cutoffs cutoffs, PerRow<TileRecord> all_records,
                     const DepthSums out, const __grid_constant__ FilteredRows rows) {
  using Scale = LogitScale<Wide<T>>;
  release_next_launch();
  const int64_t distribution = row_of_block(pass);
  const Slope<Wide<T>> slope(Settings(rows, distribution).temperature);
  const RowView<T> row = rows.view<T>(distribution);
  TileRecord* records = all_records.of(distribution);
  const bool is_cut = static_cast<bool>(cutoffs.values);
  const auto has_mass = [&](uint32_t tile) { return !is_cut || records[tile].mass > 0; };
  for_each_run<true>(pass, row, rows.classes, has_mass, [&](uint32_t tile, Run<T, true> run) {
    if (JAXFIX_RARELY(is_cut)) {
      run.cut(cutoffs.of<Scale>(distribution),
              [&](int i) { return Interleaved<T, true>::class_at(row.stored, tile, i); });
    }
    const auto top = group_max(run.ordered_top());
    const Scale scale(Scale::value(top), slope);
    uint64_t mass = 0, depths = 0;
#pragma unroll
    for (const Wide<T> x : run.value)
      mass += to_mass(scale.relative(x)), depths += mass_times_octaves(scale, x);
    mass = warp_sum<kMassBits + 5>(mass), depths = warp_sum<kMassBits + 5>(depths);
    if (lane_id() > 0) return;
    out.values.of(distribution)[tile] = depths;
    if (!is_cut) records[tile] = {mass, top};
  });
}

// A block for each row.
template <class Real>
__global__ void add_up_entropies(const KeptRows kept, const DepthSums depths,
                                 const __grid_constant__ KeptSetCall call) {
  const int64_t row = blockIdx.x;
  const RowSummary summary = *kept.summaries.of(row);
  float nats = kNaN<float>;
  if (summary.fault == Fault::kNone) {
    const float temperature = Settings(call, row).temperature;
    const RowScale<LogitScale<Real>> scale(summary, temperature);
    const RowEntropy<Real> entropy(summary, temperature);
    uint64_t parts = 0;
    for (int tile = threadIdx.x; tile < tiles_of(call); tile += blockDim.x) {
      const TileRecord record = kept.masses.records.of(row)[tile];
      if (const uint64_t mass = record.mass > 0 ? scale.mass(record) : 0; mass > 0)
        parts += entropy.part(record.ordered_top, mass, depths.values.of(row)[tile]);
    }
    nats = entropy.nats(Block().sum(parts));
  }
  if (threadIdx.x == 0) call.entropies[row] = nats;
}

}  // namespace

void sum_depths(const Context& context, const TilePass& pass, const FilteredRows& rows,
                const Cutoffs& cutoffs, PerRow<TileRecord> records, DepthSums out) {
  dispatch_logits(rows, [&](auto element) {
    launch(context, write_depth_sums<decltype(element)>, pass.grid, pass, cutoffs, records, out,
           rows);
  });
}

void write_entropies(const Context& context, const KeptSetCall& call, const KeptRows& kept,
                     DepthSums depths) {
  const int threads = std::min<int>(round_up(tiles_of(call), kWarp), kPassThreads);
  dispatch_float(call.dtype, [&](auto element) {
    launch(context, add_up_entropies<Wide<decltype(element)>>, {call.distributions, threads}, kept,
           depths, call);
  });
}

}  // namespace jaxfix::cuda
