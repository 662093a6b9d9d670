// A warp reads a whole tile in aligned 16-byte packs, wherever its row starts.
#pragma once

#include "core/sampling/masses.h"
#include "cuda/collectives/warp.cuh"
#include "cuda/platform/packs.cuh"

namespace jaxfix::cuda {

// One lane's 16 classes, in an order that coalesces. Those past the row's end are absent.
//
// Few vocabularies are a multiple of a pack, so a tile mostly starts `skew` classes into one. The
// first lane then holds the tile's last `skew` classes, in place of those before the tile.
template <class T, bool kLog>
class Interleaved {
  static constexpr int kSize = Pack<T>::kSize, kPacks = kRun / kSize;

 public:
  __device__ __forceinline__ Interleaved(const T* row, uint32_t classes, uint32_t tile)
      : skew_(skew_of(row)) {
    const T* values = row + tile * kTile;
    const uint32_t left = classes - tile * kTile;
    if (JAXFIX_RARELY(left < kTile + (skew_ > 0 ? kSize : 0))) {
      load_one_by_one(values, left);
      return;
    }
    const uint4* from = reinterpret_cast<const uint4*>(values - skew_) + lane_id();
#pragma unroll
    for (int i = 0; i < kPacks; ++i) packs_[i] = __ldg(from + i * kWarp);
    if (skew_ > 0 && lane_id() == 0) splice(__ldg(from + kPacks * kWarp));
  }

  // The class that a lane holds as its i-th, in a tile of this row.
  __device__ __forceinline__ static uint32_t class_at(const T* row, uint32_t tile, int i) {
    return tile * kTile + place_of(i, lane_id(), skew_of(row));
  }

  __device__ __forceinline__ void widen_to(Wide<T> (&out)[kRun]) const {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) unpack(bit_cast<Pack<T>>(packs_[i]), out + i * kSize);
  }

 private:
  __device__ __forceinline__ static uint32_t skew_of(const T* row) {
    return reinterpret_cast<uintptr_t>(row) % sizeof(uint4) / sizeof(T);
  }

  __device__ __forceinline__ static uint32_t place_of(uint32_t i, uint32_t lane, uint32_t skew) {
    return ((i / kSize * kWarp + lane) * kSize + i % kSize - skew) % kTile;
  }

  __device__ __forceinline__ void load_one_by_one(const T* values, uint32_t left) {
    uint32_t lane = lane_id();
    asm volatile("" : "+r"(lane));  // Or the 16 places are kept in registers, outside every loop.
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      Pack<T> pack;
#pragma unroll
      for (int j = 0; j < kSize; ++j) {
        const uint32_t at = place_of(i * kSize + j, lane, skew_);
        pack.item[j] = at < left ? values[at] : narrow<T>(ScaleFor<T, kLog>::kAbsent);
      }
      packs_[i] = bit_cast<uint4>(pack);
    }
  }

  __device__ __forceinline__ void splice(uint4 last) {
    const auto spliced = [&](int word, uint32_t own, uint32_t other) {
      const int bytes = skew_ * sizeof(T) - 4 * word;
      return bytes >= 4                     ? other
             : sizeof(T) == 2 && bytes == 2 ? __byte_perm(other, own, 0x7610)
                                            : own;
    };
    uint4& pack = packs_[0];
    pack = {spliced(0, pack.x, last.x), spliced(1, pack.y, last.y), spliced(2, pack.z, last.z),
            spliced(3, pack.w, last.w)};
  }

  uint32_t skew_;
  uint4 packs_[kPacks];
};

}  // namespace jaxfix::cuda
