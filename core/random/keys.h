#pragma once

#include "core/base/arguments.h"
#include "core/random/philox.h"

namespace jaxfix {

struct Keys {
  Operand words;      // uint32[..., word_count]
  Operand positions;  // uint32[..., position_words], low word first; missing words are 0
  int word_count;
  int position_words;
  bool is_counted = false;  // With no words, a position is then its own row-major index.

  JAXFIX_INLINE const uint32_t* words_of(int64_t row) const {
    return words.as<uint32_t>() + words.rows(row) * word_count;
  }

  JAXFIX_INLINE uint64_t position_of(int64_t row) const {
    if (is_counted) return positions.rows(row);
    const uint32_t* position = positions.as<uint32_t>() + positions.rows(row) * position_words;
    return join_words(position_words > 0 ? position[0] : 0, position_words > 1 ? position[1] : 0);
  }

  JAXFIX_INLINE Stream stream(int64_t row) const {
    const uint32_t* key = words_of(row);
    const uint64_t position = position_of(row);
    return Stream::seeded([key](int i) { return key[i]; }, word_count,
                          static_cast<uint32_t>(position), static_cast<uint32_t>(position >> 32));
  }
};

inline Port key_port() { return {"key", {DType::kU32}, {"key_words"}}; }

// An empty int32 operand stands for counted positions, which spares a launch that would write them.
inline Port position_port() { return {"position", {DType::kU32, DType::kS32}, {"position_words"}}; }

inline Keys read_keys(const Arguments& arguments) {
  const int64_t words = arguments["key_words"], position_words = arguments["position_words"];
  require(words > 0 && words < 256, "keys of 1 to 255 words");
  const bool is_counted = arguments.dtype("position") == DType::kS32;
  require(position_words <= (is_counted ? 0 : 2), "positions of at most 2 words");
  return {arguments.operand("key"), arguments.operand("position"), static_cast<int>(words),
          static_cast<int>(position_words), is_counted};
}

}  // namespace jaxfix
