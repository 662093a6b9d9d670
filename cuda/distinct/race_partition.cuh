// Partitions a long race's candidates by their expected ranks, until each leaf suits one block.
//
// Scattered stores and atomics in global memory cost several times what coalesced ones do. So each
// level splits a cell only a few hundred ways, and a block orders its tile in shared memory first.
#pragma once

#include "cuda/distinct/race.cuh"

namespace jaxfix::cuda {

// A row's list of entries, in up to two pieces.
class EntryList {
 public:
  // What a level reads. Levels swap two lists, and the leaves end up in the one that leaves the
  // result free.
  __device__ EntryList(const RaceJob& job, int64_t row, int level) {
    const RaceCall& call = job.call;
    const bool spare = (job.layout.levels - level) % 2;
    const int64_t result_bytes = call.draws * (call.out.wide ? sizeof(int64_t) : sizeof(int32_t));
    const uintptr_t result = reinterpret_cast<uintptr_t>(call.out.data) + row * result_bytes;
    head_ = reinterpret_cast<uint64_t*>((result + 7) & ~uintptr_t{7});
    tail_ = job.at<uint64_t>(row, spare ? job.layout.spare : job.layout.list);
    split_ = spare ? job.layout.borrowed : 0;
  }

  __device__ uint64_t& operator[](uint32_t i) const {
    return *(i < split_ ? head_ + i : tail_ + (i - split_));
  }

 private:
  uint64_t* head_;
  uint64_t* tail_;
  uint32_t split_;
};

// One level of one row.
struct Cells {
  uint32_t* cursors;  // By cell: a count, then a start, and once all have moved an end.
  int shift;

  __device__ Cells(const RaceJob& job, int64_t row, int level)
      : cursors(job.at<uint32_t>(row, job.layout.cursors[level])),
        shift(job.format.rank_shift + job.layout.cell_bits(level)) {}

  __device__ uint32_t of(uint64_t entry) const { return entry >> shift; }
};

inline constexpr int kEntryThreads = 512;
inline constexpr int kHeldEntries = 8;
inline constexpr int kEntryTile = kEntryThreads * kHeldEntries;

// A tile seldom meets more than two cells of the level before. Any entry further on goes by itself.
inline constexpr int kCellWindow = 2 << kRaceDigitBits;

// Runs twice: to count a level's cells, and then to move the entries there.
template <bool kMove>
__global__ void __launch_bounds__(kEntryThreads, kResidentThreads * 3 / 4 / kEntryThreads)
    partition_entries(const __grid_constant__ RaceJob job, int level, uint32_t tiles) {
  __shared__ uint32_t counts[kCellWindow];
  const int64_t row = blockIdx.x / tiles;
  const uint32_t first = blockIdx.x % tiles * kEntryTile, listed = job.listed(row);
  if (first >= listed) return;
  const EntryList source(job, row, level), target(job, row, level + 1);
  const Cells cells(job, row, level);
  const auto position = [&](int i) { return first + i * kEntryThreads + threadIdx.x; };
  uint64_t entries[kHeldEntries];
#pragma unroll
  for (int i = 0; i < kHeldEntries; ++i) entries[i] = source[min(position(i), listed - 1)];
  const uint32_t window = cells.of(source[first]) >> job.layout.digit_bits << job.layout.digit_bits;
  for (int slot = threadIdx.x; slot < kCellWindow; slot += kEntryThreads) counts[slot] = 0;
  __syncthreads();

  const auto slot_of = [&](uint64_t entry) { return cells.of(entry) - window; };
  uint32_t staying = 0;
#pragma unroll
  for (int i = 0; i < kHeldEntries; ++i) {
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
    __shared__ uint32_t shifts[kCellWindow];  // From a place in `staged` to one in the target.
    Team<> team;
    const uint32_t size = team.scan(
        kCellWindow, [&](int slot) { return counts[slot]; },
        [&](int slot, uint32_t before, uint32_t count) {
          counts[slot] = before;
          if (count > 0) shifts[slot] = atomicAdd(cells.cursors + window + slot, count) - before;
        });
    team.sync();
#pragma unroll
    for (int i = 0; i < kHeldEntries; ++i) {
      if (staying >> i & 1) staged[atomicAdd(counts + slot_of(entries[i]), 1)] = entries[i];
    }
    team.sync();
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

static __global__ void __launch_bounds__(1024)
    scan_cells(const __grid_constant__ RaceJob job, int level) {
  Cluster team;
  counts_to_starts(team, Cells(job, cluster_id(), level).cursors, job.layout.cells(level));
}

// The first level's cells are counted already.
inline void partition_candidates(const Context& context, const RaceJob& job) {
  const int64_t rows = job.call.distributions;
  const uint32_t tiles = ceil_div(job.layout.capacity, kEntryTile);
  const Grid grid{rows * tiles, kEntryThreads};
  for (int level = 0; level < job.layout.levels; ++level) {
    if (level > 0) launch(context, partition_entries<false>, grid, job, level, tiles);
    const int64_t threads = ceil_div(job.layout.cells(level), 4);
    launch(context, scan_cells, scan_grid(context.device, rows, threads), job, level);
    launch(context, partition_entries<true>, grid, job, level, tiles);
  }
}

}  // namespace jaxfix::cuda
