// The definition of a permutation, and unbiased bounded integers.
//
// A short row is shuffled by Fisher-Yates: step i swaps with a uniform position in [i, n). A long
// one is first partitioned, stably, by random digits, and each leaf is shuffled (Rao-Sandelius).
#pragma once

#include "core/random/philox.h"

namespace jaxfix {

// The most elements that a leaf has on average.
inline constexpr int kLeaf = 4096;
inline constexpr int kMaxDigitBits = 8;

struct Partitions {
  int total_bits;
  int levels;

  JAXFIX_INLINE explicit Partitions(int64_t n)
      : total_bits(bit_length((n - 1) / kLeaf)),
        levels(static_cast<int>(ceil_div(total_bits, kMaxDigitBits))) {}

  // Spread evenly over the levels, the first taking any extra.
  JAXFIX_INLINE int bits(int level) const { return (total_bits + levels - 1 - level) / levels; }
};

// A block holds 16 digits, one to a byte. In each group of 512 positions of a segment, position
// 32 j + lane takes byte j of that lane's block, which suits both a warp and a SIMD register.
inline constexpr int kDigitLanes = 32;
inline constexpr int kDigitsPerBlock = 16;
inline constexpr int kDigitGroup = kDigitLanes * kDigitsPerBlock;

template <class V>
JAXFIX_INLINE V digit_at(const Words<V>& words, int j, int bits) {
  return words.word[j / 4] >> (j % 4 * 8) & ((1u << bits) - 1);
}

// Lemire's multiply-and-reject, in its two halves. Most words are plainly not rejected.
template <class Word>
JAXFIX_INLINE bool may_be_rejected(Word word, Word range) {
  return word * range < range;
}

template <class Word>
JAXFIX_INLINE Word scaled_to(Word word, Word range) {
  if constexpr (sizeof(Word) == 8) {
    return multiply_high(word, range);
  } else {
    return static_cast<Word>(uint64_t{word} * range >> 32);
  }
}

// Uniform on [0, range). `redraw(retry)` gives a new word.
template <class Word, class Redraw>
JAXFIX_INLINE Word bounded(Word word, Word range, Redraw redraw) {
  if (JAXFIX_RARELY(may_be_rejected(word, range))) {
    const Word rejected = (0 - range) % range;
    for (uint32_t retry = 1; word * range < rejected; ++retry) word = redraw(retry);
  }
  return scaled_to(word, range);
}

JAXFIX_COLD uint32_t swap_word(Stream stream, uint32_t leaf, uint32_t step, uint32_t retry) {
  return word_at(stream.block(Purpose::kSwap, step / 4, leaf, retry), step);
}

// `word` is swap_word(stream, leaf, step, 0), which callers make four or more at a time.
JAXFIX_INLINE uint32_t swap_target(const Stream& stream, uint32_t leaf, uint32_t step,
                                   uint32_t size, uint32_t word) {
  return step + bounded(word, size - step,
                        [&](uint32_t retry) { return swap_word(stream, leaf, step, retry); });
}

// `word` is word64(stream, purpose, index).
JAXFIX_INLINE uint64_t bounded64(const Stream& stream, Purpose purpose, uint64_t index,
                                 uint64_t range, uint64_t word) {
  return bounded(word, range,
                 [&](uint32_t retry) { return word64(stream, purpose, index, retry); });
}

// k of n are the first k steps of Fisher-Yates over the whole range.
JAXFIX_INLINE uint64_t partial_swap_target(const Stream& stream, uint64_t step, uint64_t n) {
  constexpr Purpose kPurpose = Purpose::kPartialSwap;
  return step + bounded64(stream, kPurpose, step, n - step, word64(stream, kPurpose, step));
}

// Spreads positions over a table of `size` slots. It decides no result.
JAXFIX_INLINE uint64_t slot_of(uint64_t position, uint64_t size) {
  return multiply_high(position * 0x9e3779b97f4a7c15, size);
}

}  // namespace jaxfix
