// Turns a count of the ties at a floor into the index of the last that is kept.
#pragma once

#include "cuda/filter/long_row.cuh"

namespace jaxfix::cuda {

// The `nth` of the indices below `count` that are tied, from 1, or kEveryTie if there are fewer.
// The whole block calls this.
template <class IsTied>
__device__ __forceinline__ uint32_t nth_tie(Block& block, uint32_t count, uint32_t nth,
                                            IsTied is_tied) {
  uint32_t found = kEveryTie;
  block.scan(
      count, [&](uint32_t i) -> uint32_t { return is_tied(i); },
      [&](uint32_t i, uint32_t before, uint32_t tied) {
        if (tied && before + 1 == nth) found = i;
      });
  return block.minimum(found);
}

struct LastTie {
  uint32_t index = kEveryTie;
  uint32_t in_its_tile = 0;  // The ties there, up to and with it.
};

// Counts ties by ranges of tiles until one tile is left, and reads that. With `listed`, the list
// has all the ties. The whole cluster calls this.
template <class T>
__device__ __forceinline__ LastTie find_last_tie(Block& block, LongRow<T>& row,
                                                 const Boundary<Wide<T>> boundary, bool listed) {
  uint64_t left = boundary.ties;
  uint32_t first = 0, span = row.tiles;
  const auto spent = [](uint64_t) { return 1; };  // The budget is never 0.
  do {
    const uint32_t width = (span - 1) / Histogram::size() + 1;
    const Histogram histogram(shared_at<uint64_t>(row.memory.bins));
    int bin;
    if (listed) {
      row.for_each_listed([&](Wide<T> x, uint32_t tile) {
        if (x == boundary.floor && tile - first < span)
          histogram.add_count((tile - first) / width, 1);
      });
      bin = histogram.find(block, left, spent);
    } else {
      row.for_each_tile(
          [&](uint32_t tile) { return tile - first < span && row.reaches(boundary.floor)(tile); },
          [&](uint32_t tile, const Run<T, true>& run) {
            uint32_t ties = 0;
#pragma unroll
            for (const Wide<T> x : run.value) ties += x == boundary.floor;
            ties = warp_sum<32>(ties);
            if (lane_id() == 0) histogram.add_count((tile - first) / width, ties);
          });
      bin = histogram.find(row.group(), left, spent);
      row.group().sync();  // Other blocks may still be reading this one's histogram.
    }
    if (bin == Histogram::size()) return {};
    first += bin * width, span = width;
  } while (span > 1);
  const uint32_t place =
      nth_tie(block, min<uint32_t>(kTile, row.classes - first * kTile), left,
              [&](uint32_t i) { return row.logits[first * kTile + i] == boundary.floor; });
  return {first * kTile + place, static_cast<uint32_t>(left)};
}

}  // namespace jaxfix::cuda
