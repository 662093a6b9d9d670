// A pseudorandom permutation of range(n) that is evaluated at single indices.
#pragma once

#include "core/base/op.h"
#include "core/random/keys.h"

namespace jaxfix {

// A Feistel network on the cells of a grid that just covers n. An index's low bits are its column,
// and the rest its row. Rounds shift each in turn by a hash of the other, cyclically: XOR would
// give only even permutations. All of this is part of what a key draws, and must never change.
//
// A cell past n - 1 goes through the network again. A walk that starts below n stays on its own
// cycle, so it ends within one step for each spare cell: at most 15, or less than one row's worth.
class Permutation {
 public:
  JAXFIX_INLINE Permutation(const Stream& stream, uint64_t n)
      : keys_(stream.block(kPurpose, static_cast<uint32_t>(n), static_cast<uint32_t>(n >> 32), 1)),
        column_bits_(max(bit_length(n - 1) / 2, 2)),
        rows_(max(static_cast<uint32_t>((n - 1) >> column_bits_), 3u) + 1) {}

  template <class Word>
  JAXFIX_INLINE void split(Word cell, uint32_t& column, uint32_t& row) const {
    column = static_cast<uint32_t>(cell) & column_mask();
    row = static_cast<uint32_t>(cell >> column_bits_);
  }

  template <class Word>
  JAXFIX_INLINE Word join(uint32_t column, uint32_t row) const {
    return Word{row} << column_bits_ | column;
  }

  // `for_each(step)` must call step(column, row) on every cell, as scalars or as lanes.
  template <class Word, class ForEach>
  JAXFIX_INLINE void run_rounds(ForEach for_each) const {
    uint32_t column_key = keys_.word[0], row_key = keys_.word[1];
    const int bits_a_pair = min(column_bits_, kMixedBits / kLeastPairs);
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int mixed = 0; mixed < kMixedBits; mixed += bits_a_pair) {
      for_each([&](auto& column, auto& row) {
        column = (column + (hash(row, column_key) >> (32 - column_bits_))) & column_mask();
        row = shifted_row<Word>(row, hash(column, row_key));
      });
      column_key += keys_.word[2], row_key += keys_.word[3];
    }
  }

 private:
  static constexpr Purpose kPurpose{64};

  // Two cells of one row keep their distance through a pair of rounds with a chance of one in the
  // grid's side, so small grids take more pairs. These hold that chance to 2^-32 in all. On large
  // grids, tests over 2^27 keys tell three pairs from uniform, and not four.
  static constexpr int kMixedBits = 42, kLeastPairs = 6;

  // Only its high bits are well mixed. The factors are the fractions of the golden ratio and
  // sqrt 3.
  template <class V>
  JAXFIX_INLINE static V hash(V x, uint32_t key) {
    x = x * 0x9e3779b9u + key;
    return (x ^ x >> 16) * 0xbb67ae85u;
  }

  template <class Word, class V>
  JAXFIX_INLINE V shifted_row(V row, V hashed) const {
    V shift, unused;
    multiply_wide(hashed, rows_, shift, unused);
    if constexpr (sizeof(Word) == 4) {
      return min<V>(row - shift, row - shift + rows_);  // The wrong one has wrapped or is larger.
    } else {
      if (rows_ == 0) shift = hashed;
      return row < shift ? row - shift + rows_ : row - shift;
    }
  }

  JAXFIX_INLINE uint32_t column_mask() const { return ~0u >> (32 - column_bits_); }

  Words<uint32_t> keys_;
  int column_bits_;
  uint32_t rows_;  // 0 stands for 2^32.
};

// jaxfix/_shuffle/shuffle_index.py has their texts, and exported programs store these values.
enum class IndexFault : uint8_t { kNone, kOutside, kNoElements, kTooManyElements };

// Neighbouring elements with one key and one n. `Index` is unsigned, so a negative one is too
// large.
template <class Index>
struct IndexRun {
  using Word = std::conditional_t<sizeof(Index) == 8, uint64_t, uint32_t>;

  Permutation permutation;
  Word last;
  IndexFault fault_of_n;

  JAXFIX_INLINE bool holds(Index index) const {
    return (fault_of_n == IndexFault::kNone) & (index <= last);
  }

  JAXFIX_INLINE IndexFault fault(Index index) const {
    const IndexFault cause = fault_of_n == IndexFault::kNone ? IndexFault::kOutside : fault_of_n;
    return holds(index) ? IndexFault::kNone : cause;
  }
};

struct ShuffleIndexCall {
  int64_t count;
  int64_t run_length;  // Divides `count`. A run's indices lie side by side.
  Operand key;
  int key_words;
  Operand n;  // In 32-bit words, low first.
  int n_words;
  bool n_is_signed;
  Operand indices;
  DType dtype;
  uint64_t largest;  // That the dtype holds.
  void* out;
  IndexFault* faults;  // Null unless they were asked for.

  // 0 for a negative one.
  JAXFIX_INLINE uint64_t n_of(int64_t element) const {
    const uint32_t* words = n.as<uint32_t>() + n.rows(element) * n_words;
    const uint32_t low = words[0], top = words[n_words - 1];
    return n_is_signed && top >> 31 ? 0 : join_words(low, n_words > 1 ? top : 0);
  }

  template <class Index>
  JAXFIX_INLINE IndexRun<Index> run_of(int64_t element) const {
    const uint32_t* words = key.as<uint32_t>() + key.rows(element) * key_words;
    const uint64_t given = n_of(element);
    const Stream stream = Stream::seeded([words](int i) { return words[i]; }, key_words, 0, 0);
    const IndexFault fault = given == 0            ? IndexFault::kNoElements
                             : given - 1 > largest ? IndexFault::kTooManyElements
                                                   : IndexFault::kNone;
    const uint64_t size = fault == IndexFault::kNone ? given : 1;
    return {{stream, size}, static_cast<Index>(size - 1), fault};
  }
};

// Calls `visit` with an unsigned integer as wide as the indices.
template <class Visit>
void dispatch_index(const ShuffleIndexCall& call, Visit&& visit) {
  dispatch_real(call.dtype, [&](auto element) {
    using T = decltype(element);
    if constexpr (std::is_integral_v<T>) visit(std::make_unsigned_t<T>{});
  });
}

inline uint64_t largest_index(DType dtype) {
  uint64_t largest = 0;
  dispatch_real(dtype, [&](auto element) {
    largest = ~uint64_t{0} >> (64 - 8 * sizeof(element) + std::is_signed_v<decltype(element)>);
  });
  return largest;
}

inline Signature shuffle_index_signature() {
  using D = DType;
  const DTypes integers = {D::kS32, D::kS64, D::kU32, D::kU64, D::kS8, D::kS16, D::kU8, D::kU16};
  return {"shuffle_index",
          {key_port(), {"n", {D::kU32, D::kS32}, {"n_words"}}, {"indices", integers}},
          {like("indices", "places"), faults_port().optional()}};
}

// Each of these stretches spans whole trailing axes, so the shortest divides the others.
inline int64_t run_length_of(int64_t count, const RowMap& key, const RowMap& n,
                             const RowMap& indices) {
  const auto same = [&](const RowMap& map) {
    return map.is_constant() ? count : map.repeats() ? map.stretch() : 1;
  };
  const int64_t side_by_side = indices.is_constant() || indices.repeats() ? 1 : indices.stretch();
  return min(min(same(key), same(n)), side_by_side);
}

inline ShuffleIndexCall read_shuffle_index(const Arguments& arguments) {
  const int64_t key_words = arguments["key_words"], n_words = arguments["n_words"];
  require(key_words > 0 && key_words < 256, "keys of 1 to 255 words");
  require(n_words == 1 || n_words == 2, "an n of 1 or 2 words");
  const Operand key = arguments.operand("key"), n = arguments.operand("n"),
                indices = arguments.operand("indices");
  const int64_t count = arguments.rows().count();
  return {count,
          run_length_of(count, key.rows, n.rows, indices.rows),
          key,
          static_cast<int>(key_words),
          n,
          static_cast<int>(n_words),
          arguments.dtype("n") == DType::kS32,
          indices,
          arguments.dtype("indices"),
          largest_index(arguments.dtype("indices")),
          arguments.result("places"),
          arguments.result<IndexFault>("faults")};
}

JAXFIX_DECLARE_OP(shuffle_index, ShuffleIndexCall);
JAXFIX_TARGET(shuffle_index_signature(), read_shuffle_index, shuffle_index);

}  // namespace jaxfix
