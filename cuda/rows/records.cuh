// Brings a row's tile records to the row's scale, and scans them.
#pragma once

#include "core/sampling/filters.h"
#include "cuda/collectives/thread_group.cuh"
#include "cuda/rows/stages.h"

namespace jaxfix::cuda {

// Finds the row's top, fault and shift. `for_each(visit)` visits this thread's share of the
// records.
template <class Scale, class Group, class ForEach>
__device__ __forceinline__ RowSummary survey_records(Group& group, const Settings& settings,
                                                     bool may_shift, ForEach for_each) {
  Bits<typename Scale::Real> top = 0;
  for_each([&](const TileRecord& tile) { top = max<decltype(top)>(top, tile.ordered_top); });
  RowSummary row{group.maximum(top)};
  row.fault = settings.fault<Scale>(row.ordered_top);
  if (may_shift && row.fault == Fault::kNone) {
    const RowScale<Scale> unshifted(row, settings.temperature);
    uint64_t coarse = 0;
    for_each([&](const TileRecord& tile) { coarse += coarse_mass(unshifted.mass(tile)); });
    row.shift = shift_for(group.sum(coarse));
  }
  return row;
}

// The summary of a row of any length, whose records the block leaves as they are.
template <class Scale>
__device__ __forceinline__ RowSummary sum_records(Block& block, const Settings& settings,
                                                  const TileRecord* records, int64_t classes) {
  const auto for_each = [&](auto visit) {
#pragma unroll 1
    for (uint32_t tile = threadIdx.x; tile < ceil_div(classes, kTile); tile += blockDim.x)
      visit(records[tile]);
  };
  RowSummary row = survey_records<Scale>(block, settings, classes > kUnshiftedClasses, for_each);
  const RowScale<Scale> scale(row, settings.temperature);
  for_each([&](const TileRecord& record) { row.total += scale.mass(record); });
  row.total = block.sum(row.total);
  return row;
}

// A scan in registers, with up to kItemsPerThread records to a thread. They are striped, 32 apart,
// so that accesses coalesce.
template <class Scale, int kItemsPerThread>
struct RecordsInRegisters {
  int first;
  int end;                            // Of this warp's records.
  TileRecord tiles[kItemsPerThread];  // In the end, with their masses on the row's scale.
  uint64_t ends[kItemsPerThread];
  double factors[kItemsPerThread];
  RowSummary row;

  template <class Group>
  __device__ __forceinline__ RecordsInRegisters(const Group& group, const TileRecord* records,
                                                int count) {
    const int threads = group.warps() * kWarp;
    const int share = kWarp * (count <= threads       ? 1
                               : count <= 2 * threads ? min(kItemsPerThread, 2)
                                                      : kItemsPerThread);
    first = group.warp() * share + lane_id();
    end = min(count, (group.warp() + 1) * share);
#pragma unroll
    for (int i = 0; i < kItemsPerThread; ++i) {
      const int tile = first + i * kWarp;
      tiles[i] = tile < end ? records[tile] : TileRecord{0, Scale::ordered_bits(Scale::kAbsent)};
    }
  }

  template <class Group>
  __device__ __forceinline__ RowSummary summarize(Group& group, const Settings& settings,
                                                  bool may_shift) const {
    return survey_records<Scale>(group, settings, may_shift, [&](auto visit) {
#pragma unroll
      for (const TileRecord& tile : tiles) visit(tile);
    });
  }

  template <class Group>
  __device__ __forceinline__ void scan(Group& group, const Settings& settings, bool may_shift) {
    scan(group, summarize(group, settings, may_shift), settings.temperature);
  }

  // For a row whose summary is known, but for its total.
  template <class Group>
  __device__ __forceinline__ void scan(Group& group, RowSummary known, float temperature) {
    row = known;
    const RowScale<Scale> scale(row, temperature);
    uint64_t of_warp = 0;
#pragma unroll
    for (int i = 0; i < kItemsPerThread; ++i) {
      ends[i] = 0, factors[i] = 0;
      if (kItemsPerThread > 1 && first - lane_id() + i * kWarp >= end) continue;
      factors[i] = scale.factor(tiles[i].ordered_top);
      const uint64_t through = group_scan(tiles[i].mass = rescale(tiles[i].mass, factors[i]));
      ends[i] = of_warp + through;
      of_warp += __shfl_sync(kAllLanes, through, kWarp - 1);
    }
    const auto sums = group.scan_warps(of_warp);
#pragma unroll
    for (uint64_t& each : ends) each += sums.before;
    row.total = sums.total;
  }

  // Before a scan.
  __device__ __forceinline__ void write(TileRecord* records) const {
#pragma unroll
    for (int i = 0; i < kItemsPerThread; ++i) {
      if (first + i * kWarp < end) records[first + i * kWarp] = tiles[i];
    }
  }

  // Each record's mass becomes its end.
  __device__ __forceinline__ void write_ends(TileRecord* records) const {
#pragma unroll
    for (int i = 0; i < kItemsPerThread; ++i) {
      if (first + i * kWarp < end) records[first + i * kWarp] = {ends[i], tiles[i].ordered_top};
    }
  }
};

// The same in place, for a row of any length.
template <class Scale>
__device__ RowSummary scan_many_records(Cluster& cluster, const Settings& settings, bool may_shift,
                                        TileRecord* records, int count) {
  RowSummary row = survey_records<Scale>(cluster, settings, may_shift, [&](auto visit) {
#pragma unroll 4
    for (int t = cluster.warp() * kWarp + lane_id(); t < count; t += cluster.warps() * kWarp)
      visit(records[t]);
  });
  const RowScale<Scale> scale(row, settings.temperature);
  row.total = cluster.scan(
      count, [&](int t) { return scale.mass(records[t]); },
      [&](int t, uint64_t before, uint64_t mass) { records[t].mass = before + mass; });
  return row;
}

// A long row's records, each with its tile's end.
struct ScannedRow {
  const TileRecord* records;
  RowSummary summary;
};

// The first tile whose end is not `before`, by a search that a warp splits 32 ways.
template <class Before>
__device__ __forceinline__ int find_tile(const TileRecord* records, int tiles, Before before) {
  int first = 0;
  for (int shift = (bit_length(tiles - 1) - 1) / 5 * 5; shift >= 0; shift -= 5) {
    const int last = first + ((lane_id() + 1) << shift) - 1;
    first += __popc(__ballot_sync(kAllLanes, last < tiles && before(records[last].mass))) << shift;
  }
  return first;
}

// Into the start of the block's dynamic shared memory, where `records` may already be. It syncs.
template <class Scale>
__device__ __forceinline__ ScannedRow scan_in_block(const TileRecord* records, int tiles,
                                                    const Settings& settings) {
  Block block;
  RecordsInRegisters<Scale, kScannedByThread> thread_records(block, records, tiles);
  thread_records.scan(block, settings, false);
  thread_records.write_ends(dynamic_shared<TileRecord>());
  block.sync();
  return {dynamic_shared<TileRecord>(), thread_records.row};
}

// The whole block calls this.
template <class Scale>
__device__ __forceinline__ ScannedRow scanned_row(const TileEnds& ends, int64_t distribution,
                                                  int tiles, const Settings& settings) {
  const TileRecord* records = ends.records.of(distribution);
  if (ends.scanned) return {records, *ends.summaries.of(distribution)};
  return scan_in_block<Scale>(records, tiles, settings);
}

}  // namespace jaxfix::cuda
