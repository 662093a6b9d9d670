// Permutations: short rows and leaves are shuffled in shared memory, after partitioning if long.
#include <cmath>

#include "cuda/partition.cuh"
#include "cuda/swap_lists.cuh"

namespace jaxfix {
namespace {

constexpr int kMaxThreads = 1024;

// Whole shuffles in a block's shared memory: of one leaf, or of several short rows side by side.
class BlockShuffle {
 public:
  static int64_t bytes(int capacity) { return 12 * capacity; }

  // `capacity` is a multiple of 4. It syncs.
  __device__ explicit BlockShuffle(int capacity)
      : lists_{dynamic_shared<uint32_t>(), dynamic_shared<uint32_t>() + capacity,
               dynamic_shared<uint16_t>() + 4 * capacity},
        targets_(lists_.next + capacity) {
    for (int i = threadIdx.x; i < capacity / 2; i += blockDim.x) dynamic_shared<uint4>()[i] = {};
    __syncthreads();
  }

  // Adds steps 4 `block` to 4 `block` + 3 of a shuffle that lies at `base`.
  __device__ __forceinline__ void add_steps(const Stream& stream, uint32_t leaf, uint32_t block,
                                            uint32_t size, uint32_t base) const {
    const Words<uint32_t> words = stream.block(Purpose::kSwap, block, leaf);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t step = 4 * block + i;
      if (step >= size) break;
      const uint32_t target = base + swap_target(stream, leaf, step, size, words.word[i]);
      targets_[base + step] = target;
      lists_.add(base + step, target, target, target != base + step);
    }
  }

  // The position that ends up at `at`, once all steps are added.
  __device__ __forceinline__ uint32_t source(uint32_t at) const {
    const uint32_t target = targets_[at];
    const int32_t origin = lists_.origin(at, target, [](uint32_t) { return true; });
    return origin < 0 ? target : origin;
  }

  // Writes `values`, shuffled, through store(i, value). It uses up the lists.
  template <class Store>
  __device__ __forceinline__ void permute(const uint32_t* values, uint32_t size, Store store) const {
    for (uint32_t i = threadIdx.x; i < size; i += blockDim.x) targets_[i] = source(i);
    __syncthreads();
#pragma unroll 8
    for (uint32_t i = threadIdx.x; i < size; i += blockDim.x) lists_.heads[i] = values[i];
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < size; i += blockDim.x) store(i, lists_.heads[targets_[i]]);
  }

 private:
  SwapLists<uint16_t> lists_;
  uint16_t* targets_;
};

__global__ void __launch_bounds__(kMaxThreads)
    shuffle_short_rows(const __grid_constant__ UniformCall call, int block_rows) {
  const uint32_t n = call.n, blocks = (n + 3) / 4;
  const int64_t first = int64_t{blockIdx.x} * block_rows;
  const uint32_t rows = min<int64_t>(block_rows, call.rows - first);
  const BlockShuffle shuffle(round_up(block_rows * n, 4));
  for (uint32_t i = threadIdx.x; i < rows * blocks; i += blockDim.x) {
    const uint32_t row = block_rows == 1 ? 0 : i / blocks;
    shuffle.add_steps(call.keys.stream(first + row), 0, i - row * blocks, n, row * n);
  }
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < rows * n; i += blockDim.x) {
    const uint32_t source = shuffle.source(i);
    call.out.store(first * n + i, block_rows == 1 ? source : source % n);
  }
}

__global__ void __launch_bounds__(kMaxThreads)
    shuffle_leaves(const __grid_constant__ UniformCall call, Workspace all_values,
                   Workspace all_starts, int leaf_bits, int capacity) {
  const int64_t row = blockIdx.x >> leaf_bits;
  const uint32_t leaf = blockIdx.x & ((1u << leaf_bits) - 1);
  const uint32_t* starts = all_starts.at<uint32_t>(row, 0) + leaf;
  const uint32_t start = starts[0], size = starts[1] - start;
  uint32_t* values = all_values.at<uint32_t>(row, 0) + start;
  const Stream stream = call.keys.stream(row);
  const auto store = [&](uint32_t i, uint32_t value) {
    call.out.store(row * call.n + start + i, value);
  };

  if (size > capacity) {  // About one leaf in 10^15, so one thread will do.
    for (uint32_t step = 0; step < size && threadIdx.x == 0; ++step) {
      const uint32_t target = swap_target(stream, leaf, step, size, swap_word(stream, leaf, step, 0));
      store(step, values[target]);
      values[target] = values[step];
    }
    return;
  }
  if (threadIdx.x * kWarp < size) asm volatile("prefetch.global.L2 [%0];" ::"l"(values + threadIdx.x * kWarp));
  const BlockShuffle shuffle(capacity);
  for (uint32_t block = threadIdx.x; 4 * block < size; block += blockDim.x) {
    shuffle.add_steps(stream, leaf, block, size, 0);
  }
  __syncthreads();
  shuffle.permute(values, size, store);
}

void shuffle_whole(const Context& context, const UniformCall& call) {
  const Partitions partitions(call.n);
  // A GPU that has blocks to spare is better off with small ones, and one that has not with large.
  const auto threads_for = [](int64_t blocks, int64_t elements) {
    int per_thread = blocks > 2 * multiprocessors() ? 8 : 1;
    if (const char* e = getenv("TUNE_PER_THREAD")) per_thread = atoi(e);  // TUNE
    return static_cast<int>(min<int64_t>(round_up(ceil_div(elements, per_thread), kWarp), kMaxThreads));
  };
  if (partitions.levels == 0) {
    const int block_rows = static_cast<int>(std::clamp<int64_t>(1024 / call.n, 1, call.rows));
    const int64_t blocks = ceil_div(call.rows, block_rows), size = round_up(block_rows * call.n, 4);
    return launch(context, shuffle_short_rows,
                  {blocks, threads_for(blocks, size), BlockShuffle::bytes(size)}, call, block_rows);
  }

  const ShuffleLayout layout(call.n);
  require_room(call.workspace, layout);
  const auto part = [&](int64_t offset) {
    return Workspace{call.workspace.data + offset, call.workspace.row_bytes};
  };
  // The levels alternate between the result's memory and the workspace, and end in the workspace.
  const Workspace buffers[2] = {
      part(layout.values), {static_cast<uint8_t*>(call.out.data), call.n * (call.out.wide ? 8 : 4)}};
  int segments = 1;
  for (int level = 0; level < partitions.levels; ++level) {
    const int to = (partitions.levels - 1 - level) % 2, from = 1 - to;
    partition(context,
              {level, partitions.bits(level), segments,
               static_cast<int>(partition_chunks(call.n, segments)), static_cast<uint32_t>(call.n),
               buffers[from], part(layout.starts[from]), part(layout.counts), part(layout.totals),
               buffers[to], part(layout.starts[to]), call.keys},
              call.rows);
    segments <<= partitions.bits(level);
  }
  const int64_t mean = ceil_div(call.n, segments), leaves = call.rows * segments;
  const int capacity = round_up(mean + static_cast<int64_t>(8 * std::sqrt(mean)), 4);
  launch(context, shuffle_leaves, {leaves, threads_for(leaves, capacity), BlockShuffle::bytes(capacity)},
         call, buffers[0], part(layout.starts[0]), partitions.total_bits, capacity);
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
    const uint64_t target = targets[step] = partial_swap_target(call.keys.stream(row), step, call.n);
    lists.add(step, slot_of(target, call.draws), target, target != step && target < call.draws);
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
  for_each_step([](Shuffle own, int64_t, uint32_t i) { own.lists.heads[i] = own.lists.latest[i] = 0; });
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
    call.out.store(row * call.draws + draw, bounded64(stream, Purpose::kBounded, draw, call.n, word));
  });
}

}  // namespace

void randperm(const Context& context, const UniformCall& call) {
  call.draws == call.n ? shuffle_whole(context, call) : shuffle_partially(context, call);
}

void randint(const Context& context, const UniformCall& call) {
  launch(context, draw_bounded, item_grid(call.rows, call.draws), call);
}

}  // namespace jaxfix
