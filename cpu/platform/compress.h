// Copies the values that pass a test, side by side. Compilers do not vectorise that.
#pragma once

#include <array>

#include "core/base/lanes.h"

namespace jaxfix::cpu {

#ifdef JAXFIX_NEON
// For each mask of 4 bits, the places of the bytes of its set lanes.
inline constexpr auto kSetLaneBytes = [] {
  std::array<std::array<uint8_t, 16>, 16> places{};
  for (int mask = 0; mask < 16; ++mask) {
    for (int byte = 0, count = 0; byte < 16; ++byte) {
      if (mask >> byte / 4 & 1) places[mask][count++] = byte;
    }
  }
  return places;
}();
#elif defined(JAXFIX_AVX) && !defined(__AVX512F__)
// For each mask of 8 bits, the places of its set bits, a byte each.
inline constexpr auto kSetBitPlaces = [] {
  std::array<uint64_t, 256> places{};
  for (int mask = 0; mask < 256; ++mask) {
    for (int bit = 7; bit >= 0; --bit) {
      if (mask >> bit & 1) places[mask] = places[mask] << 8 | bit;
    }
  }
  return places;
}();
#endif

// Stores a whole register, with the lanes under the mask first, and returns how many those are.
// A lane of 64 bits moves as two of 32.
template <class V, class Mask>
JAXFIX_INLINE int store_compressed(Element<V>* out, V values, Mask mask) {
  if constexpr (kLaneCount<V> == 1) {
    *out = values;
    return mask;
  } else {
#ifdef JAXFIX_NEON
    const uint32_t bits = vaddvq_u32(bit_cast<uint32x4_t>(mask) & uint32x4_t{1, 2, 4, 8});
    const uint8x16_t places = bit_cast<uint8x16_t>(kSetLaneBytes[bits]);
    const uint8x16_t moved = vqtbl1q_u8(bit_cast<uint8x16_t>(values), places);
    memcpy(out, &moved, sizeof(moved));
    return -vaddvq_s32(bit_cast<int32x4_t>(mask)) / int{sizeof(*out) / 4};
#elif defined(JAXFIX_AVX) && defined(__AVX512F__)
    const uint32_t bits = _mm512_movepi32_mask(bit_cast<__m512i>(mask));
    _mm512_storeu_si512(out, _mm512_maskz_compress_epi32(bits, bit_cast<__m512i>(values)));
    return __builtin_popcount(bits) / (sizeof(*out) / 4);
#elif defined(JAXFIX_AVX)
    const uint32_t bits = _mm256_movemask_ps(bit_cast<__m256>(mask));
    const __m256i places = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kSetBitPlaces[bits]));
    const __m256i moved = _mm256_permutevar8x32_epi32(bit_cast<__m256i>(values), places);
    memcpy(out, &moved, sizeof(moved));
    return __builtin_popcount(bits) / (sizeof(*out) / 4);
#endif
  }
}

// Returns how many passed. `out` needs room for `size`, and `passes` takes lanes or a scalar.
template <class Real, class Passes>
JAXFIX_INLINE int64_t copy_passing(const Real* values, int64_t size, Real* out, Passes passes) {
  using V = Native<Real>;
  int64_t i = 0, count = 0;
  for (; i + kLaneCount<V> <= size; i += kLaneCount<V>) {
    V some;
    memcpy(&some, values + i, sizeof(some));
    count += store_compressed(out + count, some, passes(some));
  }
  for (; i < size; ++i) count += store_compressed(out + count, values[i], passes(values[i]));
  return count;
}

}  // namespace jaxfix::cpu
