// Permutations: short rows and leaves are shuffled in shared memory, after partitioning if long.
#include <cmath>

#include "cuda/platform/packs.cuh"
#include "cuda/shuffle/partition.cuh"
#include "cuda/shuffle/swap_lists.cuh"

namespace jaxfix::cuda {
namespace {

constexpr int kMaxThreads = 1024;

// Walking the lists is all latency, so fill the multiprocessor.
constexpr int kBlocksAtOnce = kResidentThreads / kMaxThreads;

// Whole shuffles in a block's shared memory: of one leaf, or of several short rows side by side.
class BlockShuffle {
 public:
  // The room that a row takes.
  JAXFIX_INLINE static uint32_t padded(uint32_t size) { return (size + 3) / 4 * 4; }
  static int64_t bytes(int capacity, int rows) { return 12 * capacity + rows * sizeof(Stream); }

  // `capacity` is a multiple of 4. It seeds each row's stream once, and syncs.
  __device__ BlockShuffle(int capacity, const Keys& keys, int64_t first_row, int rows)
      : lists_{dynamic_shared<uint32_t>() + capacity, dynamic_shared<uint32_t>() + 2 * capacity,
               dynamic_shared<uint16_t>()},
        sources_(lists_.next + capacity),
        streams_(reinterpret_cast<Stream*>(lists_.latest + capacity)) {
#pragma unroll 1
    for (int row = threadIdx.x; row < rows; row += blockDim.x)
      streams_[row] = keys.stream(first_row + row);
#pragma unroll 1
    for (int i = threadIdx.x; i < capacity / 2; i += blockDim.x)
      reinterpret_cast<uint4*>(lists_.heads)[i] = {};
    __syncthreads();
  }

  // Calls emit(row, step, the positions that end up at that step and the next three), for every
  // fourth step. Steps go in rounds, a block's worth at a time, so that the early ones walk lists
  // that are still short.
  template <class Emit>
  __device__ __forceinline__ void run(uint32_t rows, uint32_t leaf, uint32_t size,
                                      Emit emit) const {
    const uint32_t blocks = padded(size) / 4;
#pragma unroll 1
    for (uint32_t item = threadIdx.x; item - threadIdx.x < rows * blocks; item += blockDim.x) {
      const bool active = item < rows * blocks;
      const uint32_t row = rows == 1 ? 0 : item / blocks, block = item - row * blocks;
      const uint32_t base = 4 * row * blocks;
      uint32_t positions[4];
      if (active) {
        const Stream& stream = streams_[row];
        const Words<uint32_t> words = stream.block(Purpose::kSwap, block, leaf);
        uint32_t links[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const uint32_t step = 4 * block + i;  // One in the padding swaps with itself.
          positions[i] = base + swap_target(stream, leaf, step, max(size, step + 1), words.word[i]);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i)
          links[i] = lists_.add(4 * item + i, positions[i], positions[i], true);
        reinterpret_cast<uint2*>(lists_.next)[item] = packed(links);
      }
      __syncthreads();
      if (active) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int32_t origin =
              lists_.origin(4 * item + i, positions[i], [](uint32_t) { return true; });
          positions[i] = (origin < 0 ? positions[i] : origin) - base;
        }
        emit(row, 4 * block, positions);
      }
      __syncthreads();
    }
  }

  // Writes `values`, shuffled. It uses up the lists.
  template <class Index>
  __device__ __forceinline__ void permute(uint32_t leaf, const uint32_t* values, uint32_t size,
                                          Index* out) const {
    run(1, leaf, size, [&](uint32_t, uint32_t step, const uint32_t (&four)[4]) {
      reinterpret_cast<uint2*>(sources_)[step / 4] = packed(four);
    });
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < size; i += blockDim.x) {
      __pipeline_memcpy_async(lists_.heads + i, values + i, sizeof(uint32_t));
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < size; i += blockDim.x) out[i] = lists_.heads[sources_[i]];
  }

 private:
  __device__ static uint2 packed(const uint32_t (&four)[4]) {
    return {four[0] | four[1] << 16, four[2] | four[3] << 16};
  }

  SwapLists<uint16_t> lists_;
  uint16_t* sources_;
  Stream* streams_;
};

template <class Index>
__global__ void __launch_bounds__(kMaxThreads, kBlocksAtOnce)
    shuffle_short_rows(const __grid_constant__ UniformCall call, int block_rows) {
  const uint32_t n = call.n;
  const int64_t first = int64_t{blockIdx.x} * block_rows;
  const uint32_t rows = min<int64_t>(block_rows, call.rows - first);
  const BlockShuffle shuffle(block_rows * BlockShuffle::padded(n), call.keys, first, rows);
  Index* out = static_cast<Index*>(call.out.data) + first * n;
  const bool in_fours = n % 4 == 0 && is_pack_aligned(out);
  shuffle.run(rows, 0, n, [&](uint32_t row, uint32_t step, const uint32_t (&four)[4]) {
    Index* to = out + row * n + step;
    if (in_fours) {
      *reinterpret_cast<Four<Index>*>(to) = {four[0], four[1], four[2], four[3]};
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (step + i < n) to[i] = four[i];
      }
    }
  });
}

// For about one leaf in 10^15, so one thread will do.
template <class Index>
__device__ __noinline__ void shuffle_oversize_leaf(const Keys& keys, int64_t row, uint32_t leaf,
                                                   uint32_t* values, uint32_t size, Index* out) {
  const Stream stream = keys.stream(row);
  for (uint32_t step = 0; step < size; ++step) {
    const uint32_t target = swap_target(stream, leaf, step, size, swap_word(stream, leaf, step, 0));
    out[step] = values[target];
    values[target] = values[step];
  }
}

template <class Index>
__global__ void __launch_bounds__(kMaxThreads, kBlocksAtOnce)
    shuffle_leaves(const __grid_constant__ UniformCall call, Workspace all_values,
                   Workspace all_starts, int leaf_bits, int capacity) {
  const int64_t row = blockIdx.x >> leaf_bits;
  const uint32_t leaf = blockIdx.x & ((1u << leaf_bits) - 1);
  const uint32_t* starts = all_starts.at<uint32_t>(row, 0) + leaf;
  const uint32_t start = starts[0], size = starts[1] - start;
  const BlockShuffle shuffle(capacity, call.keys, row, 1);
  uint32_t* values = all_values.at<uint32_t>(row, 0) + start;
  Index* out = static_cast<Index*>(call.out.data) + row * call.n + start;
  if (JAXFIX_RARELY(size > capacity)) {
    if (threadIdx.x == 0) shuffle_oversize_leaf(call.keys, row, leaf, values, size, out);
    return;
  }
  if (threadIdx.x * kWarp < size) prefetch(values + threadIdx.x * kWarp);
  shuffle.permute(leaf, values, size, out);
}

template <class Index>
void shuffle_whole(const Context& context, const UniformCall& call) {
  const Partitions partitions(call.n);
  // Two rounds do less work, and one finishes sooner when blocks are few.
  const auto threads_for = [](int64_t blocks, int64_t elements) {
    const int per_thread = blocks > 2 * multiprocessors() ? 8 : 4;
    return static_cast<int>(
        min<int64_t>(round_up(ceil_div(elements, per_thread), kWarp), kMaxThreads));
  };
  if (partitions.levels == 0) {
    const int rows =
        static_cast<int>(std::clamp<int64_t>(1024 / BlockShuffle::padded(call.n), 1, call.rows));
    const int64_t blocks = ceil_div(call.rows, rows), size = rows * BlockShuffle::padded(call.n);
    return launch(context, shuffle_short_rows<Index>,
                  {blocks, threads_for(blocks, size), BlockShuffle::bytes(size, rows)}, call, rows);
  }

  const ShuffleLayout layout(call.n);
  require_room(call.workspace, layout);
  const auto part = [&](int64_t offset) {
    return Workspace{call.workspace.data + offset, call.workspace.row_bytes};
  };
  // The levels alternate between the result's memory and the workspace, and end in the workspace.
  const Workspace buffers[2] = {
      part(layout.values), {static_cast<uint8_t*>(call.out.data), call.n * int64_t{sizeof(Index)}}};
  int segments = 1;
  for (int level = 0; level < partitions.levels; ++level) {
    const int to = (partitions.levels - 1 - level) % 2, from = 1 - to;
    const PartitionGrid grid(call.n, segments);
    partition(context,
              {level, partitions.bits(level), segments, grid.chunks, grid.parts,
               static_cast<uint32_t>(call.n), buffers[from], part(layout.starts[from]),
               part(layout.counts), part(layout.part_starts), part(layout.totals), buffers[to],
               part(layout.starts[to]), call.keys},
              call.rows);
    segments <<= partitions.bits(level);
  }
  const int64_t mean = ceil_div(call.n, segments), leaves = call.rows * segments;
  const int capacity = round_up(mean + static_cast<int64_t>(8 * std::sqrt(mean)), 4);
  launch(context, shuffle_leaves<Index>,
         {leaves, threads_for(leaves, capacity), BlockShuffle::bytes(capacity, 1)}, call,
         buffers[0], part(layout.starts[0]), partitions.total_bits, capacity);
}

// The first steps of a shuffle of a range too large to store, with targets hashed to slots.
struct PartialShuffle {
  SwapLists<uint32_t> lists;
  uint64_t* targets;

  __device__ PartialShuffle(const Workspace& space, int64_t row, const PartialShuffleLayout& layout)
      : lists{space.at<uint32_t>(row, layout.heads), space.at<uint32_t>(row, layout.latest),
              space.at<uint32_t>(row, layout.next)},
        targets(space.at<uint64_t>(row, layout.targets)) {}

  __device__ void add(const UniformCall& call, int64_t row, uint32_t step) const {
    const uint64_t target = targets[step] =
        partial_swap_target(call.keys.stream(row), step, call.n);
    lists.next[step] = lists.add(step, slot_of(target, call.draws), target, target < call.draws);
  }

  __device__ void write(const UniformCall& call, int64_t row, uint32_t step) const {
    const uint64_t target = targets[step];
    const int32_t origin = lists.origin(step, slot_of(target, call.draws),
                                        [&](uint32_t other) { return targets[other] == target; });
    call.out.store(row * call.draws + step, origin < 0 ? target : origin);
  }
};

__global__ void __launch_bounds__(kMaxThreads)
    shuffle_short_prefixes(const __grid_constant__ UniformCall call, PartialShuffleLayout layout,
                           int block_rows) {
  const Workspace shared{dynamic_shared<uint8_t>(), layout.bytes};
  const int64_t first = int64_t{blockIdx.x} * block_rows;
  const uint32_t draws = call.draws, items = min<int64_t>(block_rows, call.rows - first) * draws;
  const auto for_each_step = [&](auto visit) {
    for (uint32_t i = threadIdx.x; i < items; i += blockDim.x) {
      visit(PartialShuffle(shared, i / draws, layout), first + i / draws, i % draws);
    }
    __syncthreads();
  };
  using Shuffle = const PartialShuffle&;
  for_each_step(
      [](Shuffle own, int64_t, uint32_t i) { own.lists.heads[i] = own.lists.latest[i] = 0; });
  for_each_step([&](Shuffle own, int64_t row, uint32_t step) { own.add(call, row, step); });
  for_each_step([&](Shuffle own, int64_t row, uint32_t step) { own.write(call, row, step); });
}

template <bool kWrite>
__global__ void shuffle_long_prefixes(const __grid_constant__ UniformCall call,
                                      PartialShuffleLayout layout) {
  for_each_item(call.rows, call.draws, [&](int64_t row, int64_t step) {
    const PartialShuffle shuffle(call.workspace, row, layout);
    kWrite ? shuffle.write(call, row, step) : shuffle.add(call, row, step);
  });
}

void shuffle_partially(const Context& context, const UniformCall& call) {
  const PartialShuffleLayout layout(call.draws);
  if (call.draws <= kShortPartialShuffle) {
    const int rows = static_cast<int>(std::clamp<int64_t>(256 / call.draws, 1, call.rows));
    const int threads = std::min<int64_t>(round_up(rows * call.draws, kWarp), kMaxThreads);
    return launch(context, shuffle_short_prefixes,
                  {ceil_div(call.rows, rows), threads, rows * layout.bytes}, call, layout, rows);
  }
  require_room(call.workspace, layout);
  clear(context, call.workspace, call.rows, layout.cleared);
  launch(context, shuffle_long_prefixes<false>, item_grid(call.rows, call.draws), call, layout);
  launch(context, shuffle_long_prefixes<true>, item_grid(call.rows, call.draws), call, layout);
}

__global__ void draw_bounded(const __grid_constant__ UniformCall call) {
  for_each_item(call.rows, call.draws, [&](int64_t row, int64_t draw) {
    const Stream stream = call.keys.stream(row);
    const uint64_t word = word64(stream, Purpose::kBounded, draw);
    call.out.store(row * call.draws + draw,
                   bounded64(stream, Purpose::kBounded, draw, call.n, word));
  });
}

}  // namespace

void randperm(const Context& context, const UniformCall& call) {
  if (call.draws < call.n) return shuffle_partially(context, call);
  call.out.wide ? shuffle_whole<uint64_t>(context, call) : shuffle_whole<uint32_t>(context, call);
}

void randint(const Context& context, const UniformCall& call) {
  launch(context, draw_bounded, item_grid(call.rows, call.draws), call);
}

}  // namespace jaxfix::cuda
