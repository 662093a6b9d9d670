// Elementwise kernels move 16 bytes per access. A Pack is that many consecutive elements.
#pragma once

#include "core/base/dtypes.h"
#include "core/base/row_map.h"
#include "cuda/platform/launch.cuh"

namespace jaxfix::cuda {

template <class T>
struct alignas(16) Pack {
  static constexpr int kSize = 16 / sizeof(T);
  T item[kSize];
};

// Four words of any size, moved 16 bytes at a time.
template <class Word>
struct alignas(16) Four {
  Word word[4];
};

__device__ inline bool is_pack_aligned(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) % 16 == 0;
}

// Widens a pack into `out`.
template <class T>
__device__ __forceinline__ void unpack(const Pack<T>& pack, Wide<T>* out) {
#pragma unroll
  for (int i = 0; i < Pack<T>::kSize; ++i) {
    if constexpr (std::is_same_v<Stored<T>, BFloat16>) {
      uint32_t word;  // The compiler takes two instructions for an odd item otherwise.
      memcpy(&word, &pack.item[i / 2 * 2], sizeof(word));
      out[i] = __uint_as_float(i % 2 ? word & 0xffff0000u : word << 16);
    } else {
      out[i] = widen(pack.item[i]);
    }
  }
}

// Broadcasts, odd alignment and the array's end. Items past the end repeat the last element.
template <class T>
__device__ __noinline__ uint4 gather_pack(const Operand& operand, int64_t first, int64_t count) {
  const RowMap& map = operand.rows;
  const bool in_one_stretch = !map.is_constant() && (map.stretch() & (Pack<T>::kSize - 1)) == 0;
  const T* source = operand.as<T>() + map(::min(first, count - 1));
  const bool repeats = map.is_constant() || (in_one_stretch && map.repeats());
  if (in_one_stretch && !repeats && first < count && is_pack_aligned(source)) {
    return *reinterpret_cast<const uint4*>(source);
  }
  Pack<T> pack;
#pragma unroll
  for (int i = 0; i < Pack<T>::kSize; ++i) {
    pack.item[i] = repeats ? *source : operand.as<T>()[map(::min(first + i, count - 1))];
  }
  return bit_cast<uint4>(pack);
}

// The operand's elements under result elements [first, first + kSize), of `count` in all. `first`
// is a multiple of kSize, and `operand` must be part of a __grid_constant__ parameter.
template <class T>
__device__ __forceinline__ Pack<T> load_pack(const Operand& operand, int64_t first, int64_t count) {
  const bool plain =
      operand.rows.identity & (first + Pack<T>::kSize <= count) & is_pack_aligned(operand.data);
  return bit_cast<Pack<T>>(JAXFIX_RARELY(!plain)
                               ? gather_pack<T>(operand, first, count)
                               : __ldg(reinterpret_cast<const uint4*>(operand.as<T>() + first)));
}

// The unaligned case stays inline. As a call that lanes reach by two paths, nvcc 13.0 compiled it
// to overwrite a uniform register that the lanes on the other path still needed.
template <class T>
__device__ __forceinline__ void store_pack(void* out, int64_t first, int64_t count,
                                           const Pack<T>& pack) {
  T* target = static_cast<T*>(out) + first;
  if (JAXFIX_RARELY((first + Pack<T>::kSize > count) | !is_pack_aligned(out))) {
    const int left = static_cast<int>(::max(::min(count - first, int64_t{16}), int64_t{0}));
#pragma unroll
    for (int i = 0; i < Pack<T>::kSize; ++i) {
      if (i < left) target[i] = pack.item[i];
    }
  } else {
    *reinterpret_cast<uint4*>(target) = bit_cast<uint4>(pack);
  }
}

}  // namespace jaxfix::cuda
