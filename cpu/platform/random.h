// Random words in bulk: the streams of core/random/philox.h, a SIMD register of blocks at a time.
#pragma once

#include <algorithm>
#include <array>

#include "core/random/keys.h"

namespace jaxfix::cpu {

using WordLanes = Native<uint32_t>;
inline constexpr int kWordLanes = kLaneCount<WordLanes>;

// Blocks `first` to `first + kWordLanes - 1` of a stream.
JAXFIX_INLINE Words<WordLanes> blocks_from(const Stream& stream, Purpose purpose, uint32_t first,
                                           uint32_t segment, uint32_t step = 0) {
  StreamOf<WordLanes> lanes;
  WordLanes index{};
  for (int i = 0; i < 4; ++i) lanes.seed.word[i] = splat<WordLanes>(stream.seed.word[i]);
  for (int i = 0; i < kWordLanes; ++i) set_lane(index, i, i);
  return lanes.block(purpose, index + first, splat<WordLanes>(segment), step);
}

// fill_words writes whole steps of this many words.
inline constexpr int kWordStep = 4 * kWordLanes;

// At least `count` words in stream order, from block `first`.
inline void fill_words(const Stream& stream, Purpose purpose, uint32_t first, uint32_t segment,
                       int count, uint32_t* __restrict out) {
  for (int done = 0; done < count; done += kWordStep) {
    uint32_t planes[4][kWordLanes];
    const Words<WordLanes> words = blocks_from(stream, purpose, first + done / 4, segment);
    memcpy(planes, &words, sizeof(planes));
    for (int i = 0; i < kWordLanes; ++i) {
      for (int word = 0; word < 4; ++word) out[done + 4 * i + word] = planes[word][i];
    }
  }
}

// Through an array, as setting each lane of a vector in turn waits for the last.
template <class WordAt>
JAXFIX_INLINE WordLanes gather_lanes(WordAt word_at) {
  std::array<uint32_t, kWordLanes> words;
  for (int i = 0; i < kWordLanes; ++i) words[i] = word_at(i);
  return bit_cast<WordLanes>(words);
}

// The streams of rows `row_at(0)` to `row_at(kWordLanes - 1)`.
template <class RowAt>
JAXFIX_INLINE StreamOf<WordLanes> streams_of(const Keys& keys, RowAt row_at) {
  int64_t rows[kWordLanes];
  for (int i = 0; i < kWordLanes; ++i) rows[i] = row_at(i);
  const auto lanes_of = [&](const Operand& operand, int width, int word) {
    const uint32_t* words = operand.as<uint32_t>() + word;
    if (word >= width) return WordLanes{};
    if (operand.rows.identity) return gather_lanes([&](int i) { return words[rows[i] * width]; });
    if (operand.rows.is_constant()) return splat<WordLanes>(*words);
    return gather_lanes([&](int i) { return words[operand.rows(rows[i]) * width]; });
  };
  const auto key_word = [&](int word) { return lanes_of(keys.words, keys.word_count, word); };
  const auto position = [&](int word) {
    if (keys.is_counted) {
      const RowMap& map = keys.positions.rows;
      if (map.identity) return gather_lanes([&](int i) { return rows[i] >> 32 * word; });
      return gather_lanes([&](int i) { return map(rows[i]) >> 32 * word; });
    }
    return lanes_of(keys.positions, keys.position_words, word);
  };
  return StreamOf<WordLanes>::seeded(key_word, keys.word_count, position(0), position(1));
}

// Reads one row's 64-bit words in order, from any index.
class WordReader {
 public:
  WordReader(const Stream& stream, Purpose purpose, uint64_t index)
      : stream_(stream), purpose_(purpose), index_(index) {
    refill();
  }

  uint64_t next() {
    const int at = static_cast<int>(index_++ % kSize);
    uint64_t word;  // Low half first, as every supported CPU is little-endian.
    memcpy(&word, buffer_ + 2 * at, sizeof(word));
    if (at == kSize - 1) refill();
    return word;
  }

 private:
  static constexpr int kSize = kWordStep;

  void refill() {
    const uint64_t block = index_ / kSize * (kSize / 2);
    fill_words(stream_, purpose_, static_cast<uint32_t>(block), static_cast<uint32_t>(block >> 32),
               2 * kSize, buffer_);
  }

  Stream stream_;
  Purpose purpose_;
  uint64_t index_;
  uint32_t buffer_[2 * kSize];
};

// Gives word 0 of rows `row_at(i)`, for i < count in rising order. With one draw to a row, the
// lanes must run across rows.
template <class RowAt>
class FirstWords {
 public:
  FirstWords(const Keys& keys, Purpose purpose, int64_t count, RowAt row_at)
      : keys_(keys), purpose_(purpose), count_(count), row_at_(row_at) {}

  uint64_t at(int64_t i) {
    if (i >= first_ + kWordLanes) {
      first_ = i;
      const auto row_at = [&](int lane) { return row_at_(std::min(i + lane, count_ - 1)); };
      const Words<WordLanes> words =
          streams_of(keys_, row_at).block(purpose_, WordLanes{}, WordLanes{});
      memcpy(halves_, &words, sizeof(halves_));
    }
    return join_words(halves_[0][i - first_], halves_[1][i - first_]);
  }

 private:
  const Keys& keys_;
  Purpose purpose_;
  int64_t count_;
  RowAt row_at_;
  int64_t first_ = -kWordLanes;
  uint32_t halves_[2][kWordLanes] = {};
};

}  // namespace jaxfix::cpu
