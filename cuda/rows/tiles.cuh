// A warp holds a tile of weights or logits in registers, 16 classes to a lane.
#pragma once

#include "core/sampling/masses.h"
#include "cuda/collectives/team.cuh"
#include "cuda/platform/packs.cuh"

namespace jaxfix::cuda {

static_assert(kRun * kWarp == kTile);

// One lane's classes. Those past the row's end are absent.
template <class T, bool kLog>
struct Run {
  using Scale = ScaleFor<T, kLog>;
  using Real = Wide<T>;

  Real value[kRun];

  // Classes `first` to `first + 15`.
  __device__ __forceinline__ static Run consecutive(const T* row, int64_t classes, int64_t first) {
    const int64_t left = classes - first;
    if (JAXFIX_RARELY(!is_pack_aligned(row + first)) && first > 0 &&
        left >= kRun + Pack<T>::kSize) {
      return straddling(row + first);
    }
    return load<1>(row + first, 0, left < kRun ? static_cast<int>(max<int64_t>(left, 0)) : kRun,
                   left >= kRun);
  }

  // This lane's share of a tile, in an order that coalesces and is otherwise unspecified.
  __device__ __forceinline__ static Run interleaved(const T* tile, int classes_left) {
    return load<kWarp>(tile, lane_id(), classes_left, classes_left >= kTile);
  }

  __device__ __forceinline__ Bits<Real> top_rank() const {
#if __CUDA_ARCH__ >= 800
    if constexpr (kLog && sizeof(Real) == 4) {
      float top = value[0];
#pragma unroll
      for (int i = 1; i < kRun; ++i) asm("max.NaN.f32 %0, %0, %1;" : "+f"(top) : "f"(value[i]));
      return Scale::rank(top);
    }
#endif
    Bits<Real> top = 0;
#pragma unroll
    for (const Real x : value) top = max(top, Scale::rank(x));
    return top;
  }

  __device__ __forceinline__ void cut_below(Real floor) {
#pragma unroll
    for (Real& x : value) x = above_floor<Scale>(x, floor);
  }

  __device__ __forceinline__ uint64_t mass(const Scale& scale) const {
    uint64_t sum = 0;
#pragma unroll
    for (const Real x : value) sum += to_mass(scale.relative(x));
    return sum;
  }

  // The whole warp calls this.
  __device__ __forceinline__ TileRecord summarize(const Slope<Real>& slope) const {
    const Bits<Real> top = group_max(top_rank());
    return {warp_sum<kMassBits + 5>(mass(Scale(Scale::value(top), slope))), top};
  }

  // The tile's running sums at this lane's consecutive classes. `width` lanes hold the tile.
  __device__ __forceinline__ void running_sums(uint64_t tile_top_rank, float temperature,
                                               uint64_t (&sums)[kRun], int width = kWarp) const {
    const Scale scale(Scale::value(tile_top_rank), temperature);
    uint64_t sum = 0;
#pragma unroll
    for (int i = 0; i < kRun; ++i) sums[i] = sum += to_mass(scale.relative(value[i]));
    const uint64_t before = group_scan(sum, width) - sum;
#pragma unroll
    for (uint64_t& each : sums) each += before;
  }

 private:
  // Loads the aligned packs around a run, and shifts them. A load for each class would make the
  // warp visit all its cache lines 16 times.
  __device__ __forceinline__ static Run straddling(const T* values) {
    constexpr int kPacks = kRun / Pack<T>::kSize, kWords = 4 * kPacks;
    const uint32_t skipped = reinterpret_cast<uintptr_t>(values) % sizeof(uint4);
    const auto* packs = reinterpret_cast<const uint4*>(values - skipped / sizeof(T));
    uint32_t words[kWords + 4];
#pragma unroll
    for (int i = 0; i <= kPacks; ++i) {
      const uint4 pack = packs[i];
      memcpy(words + 4 * i, &pack, sizeof(pack));
    }
#pragma unroll
    for (int step = 2; step > 0 && 4 * step >= sizeof(T); --step) {
#pragma unroll
      for (int i = 0; i < kWords + step; ++i)
        words[i] = skipped & 4 * step ? words[i + step] : words[i];
    }
    Run run;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if (sizeof(T) == 2) words[i] = __funnelshift_r(words[i], words[i + 1], 8 * skipped);
    }
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      Pack<T> pack;
      memcpy(&pack, words + 4 * i, sizeof(pack));
      unpack(pack, run.value + i * Pack<T>::kSize);
    }
    return run;
  }

  template <int kLanes>
  __device__ __forceinline__ static Run load(const T* values, int lane, int size, bool whole) {
    Run run;
    if (!JAXFIX_RARELY(!whole || !is_pack_aligned(values))) {
#pragma unroll
      for (int i = 0; i < kRun / Pack<T>::kSize; ++i) {
        const uint4 words = reinterpret_cast<const uint4*>(values)[i * kLanes + lane];
        unpack(bit_cast<Pack<T>>(words), run.value + i * Pack<T>::kSize);
      }
    } else {
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        const int at = i * kLanes + lane;
        run.value[i] = at < size ? widen(values[at]) : Scale::kAbsent;
      }
    }
    return run;
  }
};

// A pass in which each block takes a stretch of one row's tiles, and each of its warps several.
struct TilePass {
  static constexpr int kWarps = 8;

  uint32_t first_block;
  uint32_t row_blocks;
  int turns;

  // More turns spread a warp's set-up; fewer keep a small input spread over the GPU.
  TilePass(int64_t rows, int64_t tiles, int most_turns, int64_t other_blocks = 0)
      : first_block(other_blocks) {
    const int64_t most =
        std::clamp<int64_t>(rows * tiles / (24 * multiprocessors()), 1, most_turns);
    row_blocks = static_cast<uint32_t>(ceil_div(tiles, most * kWarps));
    turns = static_cast<int>(ceil_div(tiles, int64_t{row_blocks} * kWarps));
  }

  Grid grid(int64_t rows) const { return {first_block + rows * row_blocks, kWarps * kWarp}; }

  __device__ int64_t row() const { return (blockIdx.x - first_block) / row_blocks; }

  // Calls body(tile, whether more follow) for this warp's tiles of a row.
  template <class Body>
  __device__ __forceinline__ void for_each_tile(int tiles, Body body) const {
    const int first = (blockIdx.x - first_block) % row_blocks * kWarps * turns;
    const int end = min(tiles, first + kWarps * turns);
#pragma unroll 1
    for (int tile = first + warp_id(); tile < end; tile += kWarps) body(tile, tile + kWarps < end);
  }

  // Calls body(tile, an interleaved run of it), while fetching the next.
  template <bool kLog, class T, class Body>
  __device__ __forceinline__ void for_each_run(const T* row, int64_t classes, Body body) const {
    const uint32_t count = static_cast<uint32_t>(classes);
    for_each_tile((count + kTile - 1) / kTile, [&](uint32_t tile, bool more) {
      const auto run = Run<T, kLog>::interleaved(row + tile * kTile, count - tile * kTile);
      const uint32_t ahead = (tile + kWarps) * kTile + lane_id() * kRun;
      if (sizeof(T) == 2 && more && ahead < count) prefetch(row + ahead);
      body(tile, run);
    });
  }
};

}  // namespace jaxfix::cuda
