// The levels of a long shuffle (Rao, 1961; Sandelius, 1962). Each is a stable partition of every
// segment by random digits, in the three steps of a radix sort's pass: count, scan and move.
//
// Digits are made twice and never stored: once to count them in each chunk of a segment, and once
// to move the values. CUB's radix sort would need them as keys in memory.
#include <cuda_pipeline_primitives.h>

#include <cub/block/block_scan.cuh>

#include "cuda/collectives/warp.cuh"
#include "cuda/platform/workspace.cuh"
#include "cuda/shuffle/stages.h"

namespace jaxfix::cuda {
namespace {

constexpr int kMaxDigits = 1 << kMaxDigitBits;
static_assert(kPartitionThreads == kMaxDigits && kDigitLanes == kWarp);

struct PartitionLevel {
  int level;
  int bits;
  int segments;  // In a row.
  int chunks;    // In a segment.
  int parts;     // In a chunk.
  uint32_t n;
  // Each holds uint32 from the start of a row's share. Level 0 has no `starts`.
  Workspace values, starts, counts, part_starts, totals, next_values, next_starts;
  Keys keys;

  __device__ int digits() const { return 1 << bits; }
};

// Neighbouring values of a segment.
struct Chunk {
  int64_t row;
  uint32_t segment, index;
  uint32_t start;       // Of the segment, in its row.
  uint32_t begin, end;  // Of the chunk, in its segment.
  Stream stream;

  __device__ Chunk(const PartitionLevel& level, uint32_t id)
      : row(id / level.chunks >> (bit_length(level.segments) - 1)),
        segment(id / level.chunks & (level.segments - 1)),
        index(id % level.chunks),
        stream(level.keys.stream(row)) {
    const uint32_t* starts = level.starts.at<uint32_t>(row, 0) + segment;
    start = level.level > 0 ? starts[0] : 0;
    const uint32_t size = level.level > 0 ? starts[1] - start : level.n;
    const uint32_t groups = (size + kDigitGroup - 1) / kDigitGroup;
    const uint32_t length = (groups + level.chunks - 1) / level.chunks * kDigitGroup;
    begin = min(index * length, size);
    end = min(begin + length, size);
  }

  // The position of this thread's first digit in the tile at `tile`. The others follow 32 apart.
  __device__ uint32_t first_position(uint32_t tile) const {
    return tile + warp_id() * kDigitGroup + lane_id();
  }

  // How many of this thread's digits in that tile lie within the chunk. May be negative or over 16.
  __device__ int own_digits(uint32_t tile) const {
    return (static_cast<int>(min<uint32_t>(end - tile, kPartitionTile) -
                             (first_position(tile) - tile)) +
            kWarp - 1) >>
           5;
  }

  __device__ Words<uint32_t> digits(const PartitionLevel& level, uint32_t tile) const {
    return stream.block(Purpose::kDigit, tile / kDigitsPerBlock + threadIdx.x, segment,
                        level.level);
  }

  // How many of this digit the chunk has before a part other than its first.
  __device__ uint32_t& part_start(const PartitionLevel& level, int part, int digit) const {
    const int64_t slot = (int64_t{segment} * level.chunks + index) * (level.parts - 1) + part - 1;
    return level.part_starts.at<uint32_t>(row, 0)[slot << level.bits | digit];
  }

  __device__ uint32_t& count(const PartitionLevel& level, int digit) const {
    const int64_t column = segment << level.bits | digit;
    return level.counts.at<uint32_t>(row, 0)[column * level.chunks + index];
  }
};

__global__ void __launch_bounds__(kPartitionThreads)
    count_digits(const __grid_constant__ PartitionLevel level) {
  __shared__ uint32_t counts[kMaxDigits];
  const Chunk chunk(level, blockIdx.x);
  counts[threadIdx.x] = 0;
  __syncthreads();
  int part = 0;
  for (uint32_t tile = chunk.begin; tile < chunk.end; tile += kPartitionTile, ++part) {
    const Words<uint32_t> words = chunk.digits(level, tile);
    if (part > 0 && part < level.parts) {
      __syncthreads();
      if (threadIdx.x < level.digits())
        chunk.part_start(level, part, threadIdx.x) = counts[threadIdx.x];
      __syncthreads();
    }
    const int own_digits = chunk.own_digits(tile);
    if (own_digits >= kDigitsPerBlock) {  // Spares a branch for each.
#pragma unroll
      for (int j = 0; j < kDigitsPerBlock; ++j)
        atomicAdd(counts + digit_at(words, j, level.bits), 1);
    } else {
#pragma unroll
      for (int j = 0; j < kDigitsPerBlock; ++j) {
        if (j < own_digits) atomicAdd(counts + digit_at(words, j, level.bits), 1);
      }
    }
  }
  __syncthreads();
  if (threadIdx.x < level.digits()) chunk.count(level, threadIdx.x) = counts[threadIdx.x];
}

// A warp turns one digit's counts in a segment's chunks into starts, and a total.
__global__ void scan_digits(const __grid_constant__ PartitionLevel level, int64_t rows) {
  const int64_t columns = int64_t{level.segments} << level.bits, item = grid_thread() / kWarp;
  if (item >= rows * columns) return;
  const int64_t row = item >> (bit_length(columns) - 1), column = item & (columns - 1);
  uint32_t* counts = level.counts.at<uint32_t>(row, 0) + column * level.chunks;
  constexpr int kAtOnce = 8;  // Loads in flight.
  uint32_t before = 0;
  for (int first = lane_id(); first - lane_id() < level.chunks; first += kAtOnce * kWarp) {
    uint32_t loaded[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i)
      loaded[i] = first + i * kWarp < level.chunks ? counts[first + i * kWarp] : 0;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first - lane_id() + i * kWarp >= level.chunks) break;
      const uint32_t through = before + group_scan(loaded[i]);
      if (first + i * kWarp < level.chunks) counts[first + i * kWarp] = through - loaded[i];
      before = __shfl_sync(kAllLanes, through, kWarp - 1);
    }
  }
  if (lane_id() == 0) level.totals.at<uint32_t>(row, 0)[column] = before;
}

// The first level of a permutation makes its values, and any other reads them.
template <bool kReads>
__global__ void __launch_bounds__(kPartitionThreads, 4)
    move_values(const __grid_constant__ PartitionLevel level) {
  constexpr int kWarps = kPartitionThreads / kWarp;
  __shared__ alignas(16) uint16_t warp_counts[kWarps][kMaxDigits];
  __shared__ uint32_t warp_holders[kWarps][kMaxDigits];  // The lanes with each digit, in a round.
  // The tile in digit order, so that stores coalesce: where each value was, and its digit.
  __shared__ uint32_t staged[kPartitionTile];
  __shared__ uint32_t incoming[kReads ? kPartitionTile : 1];
  __shared__ uint32_t shifts[kMaxDigits];  // From a place in `staged` to one in the row.
  using Scan = cub::BlockScan<uint32_t, kPartitionThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage scan_storage;
  const Chunk chunk(level, blockIdx.x / level.parts);
  const int part = blockIdx.x % level.parts;
  const uint32_t begin = chunk.begin + part * kPartitionTile;
  const uint32_t end = part + 1 < level.parts ? min(begin + kPartitionTile, chunk.end) : chunk.end;
  if (part > 0 && begin >= end) return;
  const int own_digit = threadIdx.x;
  const bool has_digit = own_digit < level.digits();
  for (int warp = 0; warp < kWarps; ++warp) warp_holders[warp][own_digit] = 0;

  const uint32_t column = chunk.segment << level.bits | own_digit;
  const uint32_t total = has_digit ? level.totals.at<uint32_t>(chunk.row, 0)[column] : 0;
  const uint32_t earlier_chunks = has_digit ? chunk.count(level, own_digit) : 0;
  const uint32_t earlier_parts =
      has_digit && part > 0 ? chunk.part_start(level, part, own_digit) : 0;
  uint32_t start;
  Scan(scan_storage).ExclusiveSum(total, start);
  start += chunk.start;
  if (has_digit && chunk.index == 0 && part == 0) {
    uint32_t* next_starts = level.next_starts.at<uint32_t>(chunk.row, 0);
    next_starts[column + 1] = start + total;
    if (column == 0) next_starts[0] = 0;
  }
  uint32_t cursor = start + earlier_chunks + earlier_parts;

  const uint32_t* values = level.values.at<uint32_t>(chunk.row, 0) + chunk.start;
  uint32_t* next_values = level.next_values.at<uint32_t>(chunk.row, 0);
  uint16_t* counts = warp_counts[warp_id()];
  uint32_t* holders = warp_holders[warp_id()];
  for (uint32_t tile = begin; tile < end; tile += kPartitionTile) {
    const uint32_t first = chunk.first_position(tile);
    const int own_digits = chunk.own_digits(tile);
    __syncthreads();  // The holders are clear, and the last tile has left.
    if constexpr (kReads) {
#pragma unroll
      for (int j = 0; j < kDigitsPerBlock; ++j) {
        const uint32_t at = first + j * kWarp;
        if (j < own_digits)
          __pipeline_memcpy_async(incoming + (at - tile), values + at, sizeof(uint32_t));
      }
      __pipeline_commit();
    }
    const Words<uint32_t> words = chunk.digits(level, tile);

    // For each value, how many before it in its warp have the same digit.
    reinterpret_cast<uint4*>(counts)[lane_id()] = {};
    uint32_t earlier[kDigitsPerBlock];
#pragma unroll
    for (int j = 0; j < kDigitsPerBlock; ++j) {
      const uint32_t digit = digit_at(words, j, level.bits);
      if (j < own_digits) atomicOr(holders + digit, 1u << lane_id());
      __syncwarp();
      const uint32_t peers = holders[digit];
      earlier[j] = counts[digit] + __popc(peers & ((1u << lane_id()) - 1));
      __syncwarp();
      if (peers >> lane_id() == 1) counts[digit] = earlier[j] + 1, holders[digit] = 0;
      __syncwarp();
    }
    __syncthreads();

    uint32_t count = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) count += warp_counts[warp][own_digit];
    uint32_t place;
    Scan(scan_storage).ExclusiveSum(count, place);
    shifts[own_digit] = cursor - place;
    cursor += count;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      const uint32_t of_warp = warp_counts[warp][own_digit];
      warp_counts[warp][own_digit] = place;
      place += of_warp;
    }
    __syncthreads();

#pragma unroll
    for (int j = 0; j < kDigitsPerBlock; ++j) {
      const uint32_t digit = digit_at(words, j, level.bits);
      if (j < own_digits)
        staged[counts[digit] + earlier[j]] = (first - tile + j * kWarp) << kMaxDigitBits | digit;
    }
    if constexpr (kReads) __pipeline_wait_prior(0);
    __syncthreads();
    const uint32_t size = min<uint32_t>(chunk.end - tile, kPartitionTile);
#pragma unroll 8
    for (uint32_t at = threadIdx.x; at < size; at += kPartitionThreads) {
      const uint32_t entry = staged[at], from = entry >> kMaxDigitBits;
      next_values[shifts[entry % kMaxDigits] + at] = kReads ? incoming[from] : tile + from;
    }
  }
}

}  // namespace

ShuffleLeaves partition_by_digits(const Context& context, const std::vector<DigitsPlan>& levels,
                                  const UniformCall& call) {
  const Partitions partitions(call.n);
  const ShuffleLayout layout(call.n);
  require_room(call.workspace, layout);
  const auto at = [&](int64_t offset) {
    return Workspace{call.workspace.data + offset, call.workspace.row_bytes};
  };
  // The levels alternate between the result's memory and the workspace, and end in the workspace.
  const int64_t result_bytes = call.n * (call.out.wide ? sizeof(int64_t) : sizeof(int32_t));
  const Workspace buffers[2] = {at(layout.values),
                                {static_cast<uint8_t*>(call.out.data), result_bytes}};
  const Workspace given{reinterpret_cast<uint8_t*>(const_cast<uint32_t*>(call.values)),
                        result_bytes};
  int segments = 1;
  for (int i = 0; i < partitions.levels; ++i) {
    const DigitsPlan& plan = levels[i];
    const int to = (partitions.levels - 1 - i) % 2, from = 1 - to;
    const PartitionLevel level{i,
                               partitions.bits(i),
                               segments,
                               plan.cuts.chunks,
                               plan.cuts.parts,
                               static_cast<uint32_t>(call.n),
                               i > 0 ? buffers[from] : given,
                               at(layout.starts[from]),
                               at(layout.counts),
                               at(layout.part_starts),
                               at(layout.totals),
                               buffers[to],
                               at(layout.starts[to]),
                               call.keys};
    launch(context, count_digits, plan.count, level);
    launch(context, scan_digits, plan.scan, level, call.rows);
    launch(context, level.values.data ? move_values<true> : move_values<false>, plan.move, level);
    segments <<= partitions.bits(i);
  }
  return {buffers[0], at(layout.starts[0]), partitions.total_bits};
}

}  // namespace jaxfix::cuda
