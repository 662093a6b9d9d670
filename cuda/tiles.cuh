// A warp holds a tile of weights or logits in registers, 16 classes to a lane.
#pragma once

#include "core/masses.h"
#include "cuda/elementwise.cuh"
#include "cuda/team.cuh"

namespace jaxfix {

inline constexpr int kRun = kTile / kWarp;

// One lane's classes. Those past the row's end are absent.
template <class T, bool kLog>
struct Run {
  using Scale = ScaleFor<T, kLog>;
  using Real = Wide<T>;

  Real value[kRun];

  // Classes `first` to `first + 15`.
  __device__ __forceinline__ static Run consecutive(const T* row, int64_t classes, int64_t first) {
    const int64_t left = classes - first;
    return load<1>(row + first, 0, left < kRun ? static_cast<int>(max<int64_t>(left, 0)) : kRun,
                   left >= kRun);
  }

  // This lane's share of a tile, in an order that coalesces and is otherwise unspecified.
  __device__ __forceinline__ static Run interleaved(const T* tile, int64_t classes_left) {
    return load<kWarp>(tile, lane_id(), static_cast<int>(min<int64_t>(classes_left, kTile)),
                       classes_left >= kTile);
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

  // The whole warp calls this.
  __device__ __forceinline__ TileRecord summarize(float temperature) const {
    const Bits<Real> top = group_max(top_rank());
    const Scale scale(Scale::value(top), temperature);
    uint64_t mass = 0;
#pragma unroll
    for (const Real x : value) mass += to_mass(scale.relative(x));
    return {warp_sum<kMassBits + 5>(mass), top};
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
  template <int kLanes>
  __device__ __forceinline__ static Run load(const T* values, int lane, int size, bool whole) {
    Run run;
    if (whole && is_pack_aligned(values)) {
      constexpr int kSize = Pack<T>::kSize;
#pragma unroll
      for (int i = 0; i < kRun / kSize; ++i) {
        const uint4 words = reinterpret_cast<const uint4*>(values)[i * kLanes + lane];
        const auto pack = bit_cast<Pack<T>>(words);
#pragma unroll
        for (int j = 0; j < kSize; ++j) run.value[i * kSize + j] = widen(pack.item[j]);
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

// Calls body(row, tile) with this warp's tile, of `rows` rows of `tiles`.
template <class Body>
__device__ __forceinline__ void for_each_tile(int64_t rows, int64_t tiles, Body body) {
  const int64_t item = grid_thread() / kWarp, row = rows == 1 ? 0 : item / tiles;
  if (item < rows * tiles) body(row, item - row * tiles);
}

}  // namespace jaxfix
