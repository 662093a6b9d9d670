// The random streams. Everything here is part of what a key draws, and must never change.
#pragma once

#include "core/base/lanes.h"

namespace jaxfix {

template <class V>
struct Words {
  V word[4];
};

JAXFIX_INLINE void multiply_wide(uint32_t a, uint32_t b, uint32_t& high, uint32_t& low) {
  const uint64_t product = uint64_t{a} * b;
  high = static_cast<uint32_t>(product >> 32);
  low = static_cast<uint32_t>(product);
}

#ifdef JAXFIX_SIMD
// Compilers do not find the even and odd lane multiplies by themselves.
JAXFIX_INLINE void multiply_wide(Native<uint32_t> a, uint32_t b, Native<uint32_t>& high,
                                 Native<uint32_t>& low) {
  using V = Native<uint32_t>;
#ifdef __AVX512F__
  const __m512i pairs = bit_cast<__m512i>(a), factor = _mm512_set1_epi64(b);
  const auto swap = [](__m512i x) { return _mm512_maskz_shuffle_epi32(0xffff, x, _MM_PERM_CDAB); };
  const __m512i even = _mm512_maskz_mul_epu32(0xff, pairs, factor);
  const __m512i odd = _mm512_maskz_mul_epu32(0xff, swap(pairs), factor);
  high = bit_cast<V>(_mm512_mask_blend_epi32(0xaaaa, swap(even), odd));
  low = bit_cast<V>(_mm512_mask_blend_epi32(0xaaaa, even, swap(odd)));
#elif defined(JAXFIX_NEON)
  const uint32x4_t first = vreinterpretq_u32_u64(vmull_n_u32(vget_low_u32(a), b));
  const uint32x4_t last = vreinterpretq_u32_u64(vmull_high_n_u32(a, b));
  high = V(vuzp2q_u32(first, last));
  low = V(vuzp1q_u32(first, last));
#else
  const __m256i pairs = bit_cast<__m256i>(a), factor = _mm256_set1_epi64x(b);
  const auto swap = [](__m256i x) { return _mm256_shuffle_epi32(x, 0xb1); };
  const __m256i even = _mm256_mul_epu32(pairs, factor);
  const __m256i odd = _mm256_mul_epu32(swap(pairs), factor);
  high = bit_cast<V>(_mm256_blend_epi32(swap(even), odd, 0xaa));
  low = bit_cast<V>(_mm256_blend_epi32(even, swap(odd), 0xaa));
#endif
}
#endif

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC 2011).
template <class V>
JAXFIX_INLINE Words<V> philox(Words<V> counter, V key0, V key1) {
  JAXFIX_UNROLL
  for (int round = 0; round < 10; ++round) {
    V high0, low0, high2, low2;
    multiply_wide(counter.word[0], 0xd2511f53u, high0, low0);
    multiply_wide(counter.word[2], 0xcd9e8d57u, high2, low2);
    counter = {{high2 ^ counter.word[1] ^ key0, low2, high0 ^ counter.word[3] ^ key1, low0}};
    key0 += 0x9e3779b9u;
    key1 += 0xbb67ae85u;
  }
  return counter;
}

// Keeps the uses of one row's stream apart.
enum class Purpose : uint32_t {
  kDraw,
  kScoreHigh,
  kScoreLow,
  kSpacing,
  kSwap,
  kDigit,
  kPartialSwap,
  kBounded,
  kTrial,
  kGumbelHigh,
  kGumbelLow,
  kAccept,
  kResidual,
  kSplit,
};

// One row's random numbers: a function of its key and its position among the rows sharing it.
template <class V>
struct StreamOf {
  Words<V> seed;

  // `key_word(i)` gives word i of the key's data.
  template <class KeyWord>
  JAXFIX_INLINE static StreamOf seeded(KeyWord key_word, int word_count, V position_low,
                                       V position_high) {
    constexpr uint32_t kTag = 0x6a617866u;  // "jaxf"
    const V tagged = position_high ^ kTag ^ (uint32_t(word_count) << 24);
    Words<V> state = {};
    int first = 0;
    do {
      JAXFIX_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (first + i < word_count) state.word[i] ^= key_word(first + i);
      }
      state = philox<V>(state, position_low, tagged);
    } while (JAXFIX_RARELY((first += 4) < word_count));
    return {state};
  }

  // `step` is a retry, or the level of a partition.
  JAXFIX_INLINE Words<V> block(Purpose purpose, V index, V segment, uint32_t step = 0) const {
    const uint32_t use = static_cast<uint32_t>(purpose) | step << 8;
    Words<V> words =
        philox<V>({{index, segment, seed.word[2] ^ use, seed.word[3]}}, seed.word[0], seed.word[1]);
    if constexpr (kRigged) {  // The lowest and highest words force rejections and oversize leaves.
      for (V& word : words.word) {
        if (step == 0) word = (index & 15u) == 0u ? V{} : (index & 15u) == 1u ? ~V{} : word;
      }
    }
    return words;
  }
};

using Stream = StreamOf<uint32_t>;

JAXFIX_INLINE uint64_t join_words(uint32_t low, uint32_t high) {
  return uint64_t{high} << 32 | low;
}

// Selecting, where indexing would put the block in a GPU thread's local memory.
JAXFIX_INLINE uint32_t word_at(const Words<uint32_t>& words, uint32_t i) {
  return i & 2 ? (i & 1 ? words.word[3] : words.word[2]) : (i & 1 ? words.word[1] : words.word[0]);
}

// The `index`-th 64-bit word for a purpose.
JAXFIX_INLINE uint64_t word64(const Stream& stream, Purpose purpose, uint64_t index,
                              uint32_t retry = 0) {
  const Words<uint32_t> words = stream.block(purpose, static_cast<uint32_t>(index >> 1),
                                             static_cast<uint32_t>(index >> 33), retry);
  return index & 1 ? join_words(words.word[2], words.word[3])
                   : join_words(words.word[0], words.word[1]);
}

}  // namespace jaxfix
