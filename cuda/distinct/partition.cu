// Partitions a long row's candidates by their expected ranks, most significant digit first, until
// each leaf suits one block.
//
// Scattered stores and atomics in global memory cost several times what coalesced ones do. So each
// level splits a cell only a few hundred ways, and a block orders its tile in shared memory first
// (Satish, Harris and Garland, 2009).
#include <cub/block/block_scan.cuh>

#include "cuda/distinct/entries.cuh"
#include "cuda/distinct/scores.cuh"

namespace jaxfix::cuda {
namespace {

// A tile seldom meets more than two cells of the level before. Any entry further on goes by itself.
constexpr int kCellWindow = 2 << kRankDigitBits;

// Turns the window's counts into starts in the tile, and returns their sum. Each cell's cursor
// gives its entries room in the target, at the start plus the shift. It does not sync afterwards.
__device__ __forceinline__ uint32_t claim_room(uint32_t* counts, uint32_t* cursors,
                                               uint32_t* shifts) {
  using Scan = cub::BlockScan<uint32_t, kEntryThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  constexpr int kCellsPerThread = ceil_div(kCellWindow, kEntryThreads);
  const int first = threadIdx.x * kCellsPerThread;
  uint32_t own[kCellsPerThread], starts[kCellsPerThread], size;
#pragma unroll
  for (int i = 0; i < kCellsPerThread; ++i)
    own[i] = first + i < kCellWindow ? counts[first + i] : 0;
  Scan(storage).ExclusiveSum(own, starts, size);
#pragma unroll
  for (int i = 0; i < kCellsPerThread; ++i) {
    if (own[i] == 0) continue;
    counts[first + i] = starts[i];
    shifts[first + i] = atomicAdd(cursors + first + i, own[i]) - starts[i];
  }
  return size;
}

// Launched twice: to count a level's cells, and then to move the entries there.
template <bool kMove>
__global__ void __launch_bounds__(kEntryThreads, kResidentThreads * 3 / 4 / kEntryThreads)
    partition_entries(const __grid_constant__ CandidateRows job, int level, uint32_t tiles) {
  __shared__ uint32_t counts[kCellWindow];
  const int64_t row = blockIdx.x / tiles;
  const uint32_t first = blockIdx.x % tiles * kEntryTile, listed = job.listed(row);
  if (first >= listed) return;
  const EntryList source(job, row, level), target(job, row, level + 1);
  const Cells cells(job, row, level);
  const auto position = [&](int i) { return first + i * kEntryThreads + threadIdx.x; };
  uint64_t entries[kEntriesPerThread];
#pragma unroll
  for (int i = 0; i < kEntriesPerThread; ++i) entries[i] = source[min(position(i), listed - 1)];
  const uint32_t window = cells.of(source[first]) >> job.layout.digit_bits << job.layout.digit_bits;
  for (int slot = threadIdx.x; slot < kCellWindow; slot += kEntryThreads) counts[slot] = 0;
  __syncthreads();

  const auto slot_of = [&](uint64_t entry) { return cells.of(entry) - window; };
  uint32_t staying = 0;
#pragma unroll
  for (int i = 0; i < kEntriesPerThread; ++i) {
    if (position(i) >= listed) continue;
    if (JAXFIX_RARELY(slot_of(entries[i]) >= kCellWindow)) {
      const uint32_t at = atomicAdd(cells.cursors + cells.of(entries[i]), 1);
      if (kMove) target[at] = entries[i];
    } else {
      atomicAdd(counts + slot_of(entries[i]), 1);
      staying |= 1 << i;
    }
  }
  __syncthreads();

  if constexpr (kMove) {
    __shared__ uint64_t staged[kEntryTile];
    __shared__ uint32_t shifts[kCellWindow];  // From a position in `staged` to one in the target.
    const uint32_t size = claim_room(counts, cells.cursors + window, shifts);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kEntriesPerThread; ++i) {
      if (staying >> i & 1) staged[atomicAdd(counts + slot_of(entries[i]), 1)] = entries[i];
    }
    __syncthreads();
#pragma unroll 4
    for (uint32_t at = threadIdx.x; at < size; at += kEntryThreads) {
      target[shifts[slot_of(staged[at])] + at] = staged[at];
    }
  } else {
    for (int slot = threadIdx.x; slot < kCellWindow; slot += kEntryThreads) {
      if (counts[slot] > 0) atomicAdd(cells.cursors + window + slot, counts[slot]);
    }
  }
}

// The plan sizes the thread group, which may be a cluster.
__global__ void __launch_bounds__(kMaxBlockThreads)
    scan_cells(const __grid_constant__ CandidateRows job, int level) {
  Cluster cluster;
  counts_to_starts(cluster, Cells(job, cluster_id(), level).cursors, job.layout.cells(level));
}

}  // namespace

LeafRows partition_candidates(const Context& context, const std::vector<CellsPlan>& levels,
                              const CandidateRows& rows) {
  for (int level = 0; level < rows.layout.levels; ++level) {
    const CellsPlan& plan = levels[level];
    launch(context, partition_entries<false>, plan.count, rows, level, plan.tiles);
    launch(context, scan_cells, plan.scan, rows, level);
    launch(context, partition_entries<true>, plan.move, rows, level, plan.tiles);
  }
  return {rows};
}

}  // namespace jaxfix::cuda
