// What a warp does in a TilePass.
#pragma once

#include "cuda/rows/plan.h"
#include "cuda/rows/tiles.cuh"

namespace jaxfix::cuda {

__device__ inline int64_t row_of_block(const TilePass& pass) {
  return blockIdx.x / pass.row_blocks;
}

// Whether this is one of the pass's spare blocks, which has then made its share of the words.
__device__ __forceinline__ bool made_words(const TilePass& pass, const WordsToMake& words,
                                           int64_t rows) {
  const int64_t spare = blockIdx.x - rows * pass.row_blocks;
  if (JAXFIX_RARELY(spare >= 0)) words.make(spare * kPassThreads + threadIdx.x, rows);
  return spare >= 0;
}

// Calls body(tile, whether more follow) for this warp's tiles of a row.
template <class Body>
__device__ __forceinline__ void for_each_tile(const TilePass& pass, int tiles, Body body) {
  const int first = blockIdx.x % pass.row_blocks * kPassWarps * pass.turns;
  const int end = min(tiles, first + kPassWarps * pass.turns);
#pragma unroll 1
  for (int tile = first + warp_id(); tile < end; tile += kPassWarps)
    body(tile, tile + kPassWarps < end);
}

// Calls body(tile, an interleaved run of it) for those that are `wanted`. A 16-bit tile is too
// small to keep memory busy, so the next is fetched meanwhile.
template <bool kLog, class T, class Wanted, class Body>
__device__ __forceinline__ void for_each_run(const TilePass& pass, RowView<T> row, uint32_t classes,
                                             Wanted wanted, Body body) {
  for_each_tile(pass, (classes + kTile - 1) / kTile, [&](uint32_t tile, bool more) {
    if (!wanted(tile)) return;
    const uint32_t ahead = (tile + kPassWarps) * kTile + lane_id() * kRun;
    if (sizeof(T) == 2 && more && ahead < classes) prefetch(row.stored + ahead);
    body(tile, Run<T, kLog>::interleaved(row, classes, tile));
  });
}

template <bool kLog, class T, class Body>
__device__ __forceinline__ void for_each_run(const TilePass& pass, RowView<T> row, uint32_t classes,
                                             Body body) {
  for_each_run<kLog>(pass, row, classes, [](uint32_t) { return true; }, body);
}

// Blocks of a pass that a multiprocessor should hold, which caps their registers.
template <class T>
inline constexpr int kResidentPassBlocks =
    sizeof(T) < 8 ? kResidentThreads * 3 / 4 / kPassThreads : 1;

}  // namespace jaxfix::cuda
