// Elementwise kernels move 16 bytes per access. A Pack is that many consecutive elements.
#pragma once

#include "core/row_map.h"
#include "cuda/launch.cuh"

namespace jaxfix {

template <class T>
struct alignas(16) Pack {
  static constexpr int kSize = 16 / sizeof(T);
  T item[kSize];
};

__device__ inline bool is_pack_aligned(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) % 16 == 0;
}

// The array's end and broadcasts that split a pack. Items past the end repeat the last element.
template <class T>
__device__ __noinline__ Pack<T> gather_pack(const Operand& operand, int64_t first, int64_t count) {
  Pack<T> pack;
#pragma unroll 1
  for (int i = 0; i < Pack<T>::kSize; ++i) {
    pack.item[i] = operand.as<T>()[operand.rows(::min(first + i, count - 1))];
  }
  return pack;
}

// The operand's elements under result elements [first, first + kSize), of `count` in all. `first`
// is a multiple of kSize, and `operand` must be part of a __grid_constant__ parameter.
template <class T>
__device__ __forceinline__ Pack<T> load_pack(const Operand& operand, int64_t first, int64_t count) {
  const RowMap& map = operand.rows;
  const bool whole = first + Pack<T>::kSize <= count;
  if (whole && (map.identity || map.is_constant() || map.stretch() % Pack<T>::kSize == 0)) {
    const T* source = operand.as<T>() + map(first);
    if (!map.identity && (map.is_constant() || map.repeats())) {
      Pack<T> pack;
#pragma unroll
      for (T& item : pack.item) item = *source;
      return pack;
    }
    if (is_pack_aligned(source)) {
      return bit_cast<Pack<T>>(__ldg(reinterpret_cast<const uint4*>(source)));
    }
  }
  return gather_pack<T>(operand, first, count);
}

template <class T>
__device__ __forceinline__ void store_pack(void* out, int64_t first, int64_t count,
                                           const Pack<T>& pack) {
  T* target = static_cast<T*>(out) + first;
  if (first + Pack<T>::kSize <= count && is_pack_aligned(target)) {
    *reinterpret_cast<uint4*>(target) = bit_cast<uint4>(pack);
  } else {
#pragma unroll
    for (int i = 0; i < Pack<T>::kSize; ++i) {
      if (first + i < count) target[i] = pack.item[i];
    }
  }
}

}  // namespace jaxfix
