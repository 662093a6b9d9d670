// A warp holds a tile of weights or logits in registers, 16 classes to a lane.
#pragma once

#include "core/sampling/cutoff.h"
#include "cuda/collectives/thread_group.cuh"
#include "cuda/rows/interleaved.cuh"

namespace jaxfix::cuda {

static_assert(kRun * kWarp == kTile);

__device__ __forceinline__ float max_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a != a ? a : max(a, b);
#endif
}

// One lane's classes. Those past the row's end are absent.
template <class T, bool kLog>
struct Run {
  using Scale = ScaleFor<T, kLog>;
  using Real = Wide<T>;

  Real value[kRun];

  // Classes `first` to `first + 15`, for a multiple of 16.
  __device__ __forceinline__ static Run consecutive(RowView<T> row, int64_t classes,
                                                    int64_t first) {
    Run run = load(row.stored, classes, first);
    if (row.has_mask() && first < classes)
      run.template mask<kRun>(
          0, row.mask[uint32_t(first) / kMaskWordBits] >> uint32_t(first) % kMaskWordBits);
    return run;
  }

  // The same, with those that are cut absent.
  __device__ __forceinline__ static Run kept(RowView<T> row, int64_t classes, int64_t first,
                                             const Cutoff<Real>& cutoff) {
    Run run = consecutive(row, classes, first);
    if (kLog && cutoff.floor > Scale::kAbsent) run.cut(cutoff, [&](int i) { return first + i; });
    return run;
  }

  // This lane's share of a tile, in the order of Interleaved. The whole warp calls this.
  __device__ __forceinline__ static Run interleaved(RowView<T> row, uint32_t classes,
                                                    uint32_t tile) {
    constexpr uint32_t kWords = kTile / kMaskWordBits;
    const bool is_masked = row.has_mask();
    const uint32_t own = tile * kWords + lane_id() % kWords;
    const uint32_t word = is_masked && own * kMaskWordBits < classes ? __ldg(row.mask + own) : 0;
    Run run;
    Interleaved<T, kLog>(row.stored, classes, tile).widen_to(run.value);
    if (is_masked) {
      // A pack's classes are neighbours, if the tile's last and first count as such.
#pragma unroll
      for (int i = 0; i < kRun; i += Pack<T>::kSize) {
        const uint32_t place = Interleaved<T, kLog>::class_at(row.stored, 0, i);
        const uint32_t low = __shfl_sync(kAllLanes, word, place / kMaskWordBits);
        const uint32_t high = __shfl_sync(kAllLanes, word, place / kMaskWordBits + 1);
        run.template mask<Pack<T>::kSize>(i, __funnelshift_r(low, high, place));
      }
    }
    return run;
  }

  __device__ __forceinline__ Bits<Real> ordered_top() const {
    if constexpr (kLog && sizeof(Real) == 4) {
      float top = value[0];
#pragma unroll
      for (int i = 1; i < kRun; ++i) top = max_or_nan(top, value[i]);
      return Scale::ordered_bits(top);
    }
    Bits<Real> top = 0;
#pragma unroll
    for (const Real x : value) top = max(top, Scale::ordered_bits(x));
    return top;
  }

  template <class ClassAt>
  __device__ __forceinline__ void cut(const Cutoff<Real>& cutoff, ClassAt class_at) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) value[i] = cutoff.apply(value[i], class_at(i));
  }

  __device__ __forceinline__ uint64_t mass(const Scale& scale) const {
    uint64_t sum = 0;
#pragma unroll
    for (const Real x : value) sum += to_mass(scale.relative(x));
    return sum;
  }

  // The whole warp calls this.
  __device__ __forceinline__ TileRecord summarize(const Slope<Real>& slope) const {
    const Bits<Real> top = group_max(ordered_top());
    return {warp_sum<kMassBits + 5>(mass(Scale(Scale::value(top), slope))), top};
  }

  // The tile's running sums at this lane's consecutive classes. `width` lanes hold the tile.
  __device__ __forceinline__ void running_sums(uint64_t ordered_tile_top, float temperature,
                                               uint64_t (&sums)[kRun], int width = kWarp) const {
    const Scale scale(Scale::value(ordered_tile_top), temperature);
    uint64_t sum = 0;
#pragma unroll
    for (int i = 0; i < kRun; ++i) sums[i] = sum += to_mass(scale.relative(value[i]));
    const uint64_t before = group_scan(sum, width) - sum;
#pragma unroll
    for (uint64_t& each : sums) each += before;
  }

 private:
  template <int kCount>
  __device__ __forceinline__ void mask(int first, uint32_t bits) {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      value[first + i] = bits & 1u << i ? value[first + i] : Scale::kAbsent;
  }

  __device__ __forceinline__ static Run load(const T* row, int64_t classes, int64_t first) {
    const int64_t left = classes - first;
    if (JAXFIX_RARELY(!is_pack_aligned(row + first)) && first > 0 &&
        left >= kRun + Pack<T>::kSize) {
      return straddling(row + first);
    }
    return load_some(row + first, left < kRun ? static_cast<int>(max<int64_t>(left, 0)) : kRun,
                     left >= kRun);
  }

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

  __device__ __forceinline__ static Run load_some(const T* values, int size, bool whole) {
    Run run;
    if (!JAXFIX_RARELY(!whole || !is_pack_aligned(values))) {
#pragma unroll
      for (int i = 0; i < kRun / Pack<T>::kSize; ++i) {
        const uint4 words = reinterpret_cast<const uint4*>(values)[i];
        unpack(bit_cast<Pack<T>>(words), run.value + i * Pack<T>::kSize);
      }
    } else {
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        run.value[i] = i < size ? widen(values[i]) : Scale::kAbsent;
      }
    }
    return run;
  }
};

}  // namespace jaxfix::cuda
