// Fisher-Yates in shared memory, for short rows and for the leaves of long ones.
#include <cuda_pipeline_primitives.h>

#include "cuda/platform/packs.cuh"
#include "cuda/shuffle/stages.h"
#include "cuda/shuffle/swap_lists.cuh"

namespace jaxfix::cuda {
namespace {

// Walking the lists is all latency, so fill the multiprocessor.
constexpr int kBlocksAtOnce = kResidentThreads / kMaxBlockThreads;

// Whole shuffles in a block's shared memory: of one leaf, or of several short rows side by side.
class BlockShuffle {
 public:
  static_assert(kStepsAtOnce == 4);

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
  __device__ __forceinline__ void take_steps(uint32_t rows, uint32_t leaf, uint32_t size,
                                             Emit emit) const {
    const uint32_t blocks = whole_steps(size) / 4;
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
    take_steps(1, leaf, size, [&](uint32_t, uint32_t step, const uint32_t (&four)[4]) {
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
__global__ void __launch_bounds__(kMaxBlockThreads, kBlocksAtOnce)
    shuffle_short_rows(const __grid_constant__ UniformCall call, int block_rows) {
  const uint32_t n = call.n;
  const int64_t first = int64_t{blockIdx.x} * block_rows;
  const uint32_t rows = min<int64_t>(block_rows, call.rows - first);
  const BlockShuffle shuffle(block_rows * whole_steps(n), call.keys, first, rows);
  Index* out = static_cast<Index*>(call.out.data) + first * n;
  const bool in_fours = n % 4 == 0 && is_pack_aligned(out);
  shuffle.take_steps(rows, 0, n, [&](uint32_t row, uint32_t step, const uint32_t (&four)[4]) {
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

// So rare that one thread will do.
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
__global__ void __launch_bounds__(kMaxBlockThreads, kBlocksAtOnce)
    shuffle_each_leaf(const __grid_constant__ UniformCall call, Workspace all_values,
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

}  // namespace

void shuffle_in_block(const Context& context, const ShufflePlan& plan, const UniformCall& call) {
  const auto kernel = call.out.wide ? shuffle_short_rows<uint64_t> : shuffle_short_rows<uint32_t>;
  launch(context, kernel, plan.shuffle, call, plan.block_rows);
}

void shuffle_leaves(const Context& context, const ShufflePlan& plan, const UniformCall& call,
                    const ShuffleLeaves& leaves) {
  const auto kernel = call.out.wide ? shuffle_each_leaf<uint64_t> : shuffle_each_leaf<uint32_t>;
  launch(context, kernel, plan.shuffle, call, leaves.values, leaves.starts, leaves.bits,
         plan.capacity);
}

}  // namespace jaxfix::cuda
