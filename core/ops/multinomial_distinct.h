#pragma once

#include "core/base/op.h"
#include "core/sampling/exponential_scores.h"

namespace jaxfix {

// Draws without replacement. Every result row is a distribution, with scores of its own.
struct DistinctCall : WeightRows, Draws {
  Workspace workspace;
};

struct DistinctHeader {
  uint64_t ordered_top;
  uint32_t last_octave;
  uint32_t listed;  // Candidates, with any that found no room.
};

inline constexpr int kMaxScoreOctaves = 2176;

// Many candidates are partitioned by their expected ranks, in levels, into leaves of
// 2^kRankLeafBits ranks. A rigged build makes small rows take the paths of the largest.
inline constexpr int kRankLeafBits = kRigged ? 6 : 11;
inline constexpr int kRankDigitBits = kRigged ? 4 : 9;
inline constexpr int kMaxRankLevels = ceil_div(31 - kRankLeafBits, kRankDigitBits);

struct DistinctLayout : Layout {
  // Candidates are those within an octave of the last draw's score, so at most twice the draws on
  // average, and the one class in 2^22 whose score has no estimate. More is as likely as guessing
  // a 128-bit key. Those past the room would be left out of the draws. Rigged words leave one class
  // in 8 with no estimate.
  uint32_t capacity;
  int levels = 0;
  int digit_bits = 0;
  uint32_t borrowed = 0;  // The spare list starts in the row's result, which saves that much room.
  uint32_t chunk_classes = 0;  // Trailing logits are counted by so many classes.
  int64_t header = 0, octaves = 0, trailing = 0, cursors[kMaxRankLevels] = {}, cleared = 0;
  int64_t run_octaves = 0, list = 0, spare = 0;

  DistinctLayout(int64_t classes, int64_t draws)
      : capacity(min(classes, 3 * draws + 256 + (classes >> (kRigged ? 2 : 21)))) {
    if (classes <= kShortRow) return;
    if (capacity > 4 << kRankLeafBits) {
      const int bits = bit_length(capacity - 1) - kRankLeafBits;
      levels = ceil_div(bits, kRankDigitBits);
      digit_bits = ceil_div(bits, levels);
      borrowed = (draws - 1) / 2;
    }
    header = reserve<DistinctHeader>(1);
    octaves = reserve<uint32_t>(kMaxScoreOctaves + 1);
    chunk_classes = round_up(ceil_div(classes, scan_chunks(classes)), kRun);
    trailing = reserve<uint32_t>(scan_chunks(classes));
    for (int level = 0; level < levels; ++level) cursors[level] = reserve<uint32_t>(cells(level));
    cleared = bytes;
    run_octaves = reserve<uint16_t>(ceil_div(classes, kRun));
    list = reserve<uint64_t>(capacity);
    // In the end it holds a 32-bit word for each candidate of an oversize leaf.
    spare = levels > 0 ? reserve<uint64_t>(capacity - borrowed) : reserve<uint32_t>(capacity);
  }

  // A level's cells each span 2^cell_bits ranks. The last level's are the leaves.
  JAXFIX_INLINE int cell_bits(int level) const {
    return kRankLeafBits + (levels - 1 - level) * digit_bits;
  }
  JAXFIX_INLINE uint32_t cells(int level) const { return ((capacity - 1) >> cell_bits(level)) + 1; }
  JAXFIX_INLINE uint32_t leaves() const { return levels > 0 ? cells(levels - 1) : 1; }
};

inline Signature multinomial_distinct_signature() {
  const auto candidates = [](const Sizes& sizes) {
    return DistinctLayout(sizes.at("classes"), sizes.at("draws")).bytes;
  };
  return {"multinomial_distinct",
          {key_port(), position_port(), weights_port("weights")},
          {draws_port(), faults_port()},
          {{"log", true}},
          {{"candidates", candidates}}};
}

inline DistinctCall read_multinomial_distinct(const Arguments& arguments) {
  require(arguments["draws"] <= arguments["classes"], "no more draws than classes");
  return {read_weights(arguments, "weights", arguments.rows(), arguments["log"]),
          read_draws(arguments), arguments.scratch("candidates")};
}

JAXFIX_DECLARE_OP(multinomial_distinct, DistinctCall);
JAXFIX_TARGET(multinomial_distinct_signature(), read_multinomial_distinct, multinomial_distinct);

}  // namespace jaxfix
