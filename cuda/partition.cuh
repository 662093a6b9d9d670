// One level of a long shuffle: a stable partition of every segment by random digits.
//
// Digits are made twice and never stored: once to count them in each chunk of a segment, and once
// to move the values.
#pragma once

#include "cuda/team.cuh"
#include "cuda/workspace.cuh"

namespace jaxfix {

inline constexpr int kPartitionThreads = kPartitionTile / kDigitsPerBlock;
inline constexpr int kMaxDigits = 1 << kMaxDigitBits;
static_assert(kPartitionThreads == kMaxDigits && kDigitLanes == kWarp);

struct PartitionLevel {
  int level;
  int bits;
  int segments;  // In a row.
  int chunks;    // In a segment.
  uint32_t n;
  // Each holds uint32 from the start of a row's share. At level 0, `values` and `starts` are unused.
  Workspace values, starts, counts, totals, next_values, next_starts;
  Keys keys;

  __device__ int digits() const { return 1 << bits; }
};

// A block's part of a segment.
struct Chunk {
  int64_t row;
  uint32_t segment, index;
  uint32_t start;       // Of the segment, in its row.
  uint32_t begin, end;  // Of the chunk, in its segment.
  Stream stream;

  __device__ explicit Chunk(const PartitionLevel& level)
      : row(blockIdx.x / level.chunks / level.segments),
        segment(blockIdx.x / level.chunks % level.segments),
        index(blockIdx.x % level.chunks),
        stream(level.keys.stream(row)) {
    const uint32_t* starts = level.starts.at<uint32_t>(row, 0) + segment;
    start = level.level > 0 ? starts[0] : 0;
    const int64_t size = level.level > 0 ? starts[1] - start : level.n;
    const int64_t length = round_up(ceil_div(size, level.chunks), kDigitGroup);
    begin = static_cast<uint32_t>(min(index * length, size));
    end = static_cast<uint32_t>(min(begin + length, size));
  }

  // The position of this thread's first digit in the tile at `tile`. The others follow 32 apart.
  __device__ uint32_t first_position(uint32_t tile) const {
    return tile + warp_id() * kDigitGroup + lane_id();
  }

  __device__ Words<uint32_t> digits(const PartitionLevel& level, uint32_t tile) const {
    return stream.block(Purpose::kDigit, tile / kDigitsPerBlock + threadIdx.x, segment, level.level);
  }

  __device__ uint32_t& count(const PartitionLevel& level, int digit) const {
    const int64_t column = segment << level.bits | digit;
    return level.counts.at<uint32_t>(row, 0)[column * level.chunks + index];
  }
};

static __global__ void __launch_bounds__(kPartitionThreads)
    count_digits(const __grid_constant__ PartitionLevel level) {
  __shared__ uint32_t counts[kMaxDigits];
  const Chunk chunk(level);
  counts[threadIdx.x] = 0;
  __syncthreads();
  for (uint32_t tile = chunk.begin; tile < chunk.end; tile += kPartitionTile) {
    const Words<uint32_t> words = chunk.digits(level, tile);
#pragma unroll
    for (int j = 0; j < kDigitsPerBlock; ++j) {
      if (chunk.first_position(tile) + j * kWarp < chunk.end) {
        atomicAdd(counts + digit_at(words, j, level.bits), 1);
      }
    }
  }
  __syncthreads();
  if (threadIdx.x < level.digits()) chunk.count(level, threadIdx.x) = counts[threadIdx.x];
}

// A warp turns one digit's counts in a segment's chunks into starts, and a total.
static __global__ void scan_digits(const __grid_constant__ PartitionLevel level, int64_t rows) {
  const int64_t columns = int64_t{level.segments} << level.bits, item = grid_thread() / kWarp;
  if (item >= rows * columns) return;
  const int64_t row = item / columns, column = item % columns;
  uint32_t* counts = level.counts.at<uint32_t>(row, 0) + column * level.chunks;
  const int length = static_cast<int>(ceil_div(level.chunks, kWarp));
  const int begin = lane_id() * length, end = min(begin + length, level.chunks);
  uint32_t own = 0;
#pragma unroll 8
  for (int i = begin; i < end; ++i) own += counts[i];
  const uint32_t through = group_scan(own);
  if (lane_id() == kWarp - 1) level.totals.at<uint32_t>(row, 0)[column] = through;
  uint32_t after = through;
#pragma unroll 8
  for (int i = end - 1; i >= begin; --i) counts[i] = after -= counts[i];
}

// The lanes that hold the same digit as this one, among `active`.
__device__ __forceinline__ uint32_t lanes_with_same(uint32_t digit, uint32_t active) {
#pragma unroll
  for (int bit = 0; bit < kMaxDigitBits; ++bit) {
    const bool set = digit >> bit & 1;
    const uint32_t votes = __ballot_sync(kAllLanes, set);
    active &= set ? votes : ~votes;
  }
  return active;
}

static __global__ void __launch_bounds__(kPartitionThreads, 4)
    move_values(const __grid_constant__ PartitionLevel level) {
  constexpr int kWarps = kPartitionThreads / kWarp;
  __shared__ uint16_t warp_counts[kWarps][kMaxDigits];
  __shared__ uint32_t staged[kPartitionTile];  // The tile in digit order, so that stores coalesce.
  __shared__ uint8_t staged_digits[kPartitionTile];
  __shared__ uint32_t shifts[kMaxDigits];  // From a place in `staged` to one in the row.
  Team<> team;
  const Chunk chunk(level);
  const int own_digit = threadIdx.x;
  const bool has_digit = own_digit < level.digits();
  const auto sum_before = [&](uint32_t count) {
    uint32_t sum = 0;
    team.scan(kMaxDigits, [&](int) { return count; }, [&](int, uint32_t before, uint32_t) { sum = before; });
    return sum;
  };

  const uint32_t column = chunk.segment << level.bits | own_digit;
  const uint32_t total = has_digit ? level.totals.at<uint32_t>(chunk.row, 0)[column] : 0;
  const uint32_t earlier_chunks = has_digit ? chunk.count(level, own_digit) : 0;
  const uint32_t start = chunk.start + sum_before(total);
  if (has_digit && chunk.index == 0) {
    uint32_t* next_starts = level.next_starts.at<uint32_t>(chunk.row, 0);
    next_starts[column + 1] = start + total;
    if (column == 0) next_starts[0] = 0;
  }
  uint32_t cursor = start + earlier_chunks;

  const uint32_t* values = level.values.at<uint32_t>(chunk.row, 0) + chunk.start;
  uint32_t* next_values = level.next_values.at<uint32_t>(chunk.row, 0);
  uint16_t* counts = warp_counts[warp_id()];
  for (uint32_t tile = chunk.begin; tile < chunk.end; tile += kPartitionTile) {
    const uint32_t first = chunk.first_position(tile);
    uint32_t held[kDigitsPerBlock];
#pragma unroll
    for (int j = 0; j < kDigitsPerBlock; ++j) {
      const uint32_t at = first + j * kWarp;
      held[j] = level.level > 0 && at < chunk.end ? values[at] : at;
    }
    const Words<uint32_t> words = chunk.digits(level, tile);

    // Each value's rank among its warp's with the same digit.
    for (int i = lane_id(); i < kMaxDigits; i += kWarp) counts[i] = 0;
    __syncwarp();
    uint32_t ranks[kDigitsPerBlock];
#pragma unroll
    for (int j = 0; j < kDigitsPerBlock; ++j) {
      const uint32_t digit = digit_at(words, j, level.bits);
      const bool active = first + j * kWarp < chunk.end;
      const uint32_t peers = lanes_with_same(digit, __ballot_sync(kAllLanes, active));
      ranks[j] = counts[digit] + __popc(peers & ((1u << lane_id()) - 1));
      __syncwarp();
      if (peers >> lane_id() == 1) counts[digit] = ranks[j] + 1;
      __syncwarp();
    }
    __syncthreads();

    uint32_t count = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) count += warp_counts[warp][own_digit];
    uint32_t place = sum_before(count);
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
      if (first + j * kWarp >= chunk.end) break;
      const uint32_t digit = digit_at(words, j, level.bits), at = counts[digit] + ranks[j];
      staged[at] = held[j];
      staged_digits[at] = digit;
    }
    __syncthreads();
    const uint32_t size = min<uint32_t>(chunk.end - tile, kPartitionTile);
#pragma unroll 8
    for (uint32_t at = threadIdx.x; at < size; at += kPartitionThreads) {
      next_values[shifts[staged_digits[at]] + at] = staged[at];
    }
  }
}

inline void partition(const Context& context, const PartitionLevel& level, int64_t rows) {
  const Grid grid{rows * level.segments * level.chunks, kPartitionThreads};
  launch(context, count_digits, grid, level);
  launch(context, scan_digits, item_grid(rows, int64_t{kWarp} * level.segments << level.bits), level,
         rows);
  launch(context, move_values, grid, level);
}

}  // namespace jaxfix
