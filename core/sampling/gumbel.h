// The Gumbel-max draw. The class with the least score E_i / w_i wins, where E_i is exponential and
// -ln E_i is the class's Gumbel noise.
//
// E_i comes from a 64-bit word that depends only on the row's stream and on i. The word's top 16
// bits come eight to a block, and nearly always show that the class has lost.
#pragma once

#include "core/sampling/masses.h"

namespace jaxfix {

inline constexpr int kCoarseNoisePerBlock = 8;

// `block` is block index / 8 of Purpose::kGumbelHigh, whose 16-bit halves count from the low end.
JAXFIX_INLINE uint32_t coarse_noise(const Words<uint32_t>& block, uint32_t index) {
  return word_at(block, index / 2) >> (index % 2 * 16) & 0xffff;
}

// A score's bits, then the class's index. The least wins. The two least scores are equal once in
// about 2^23 draws, which is too seldom to favour low indices.
struct GumbelScore {
  uint64_t bits = UINT64_MAX;

  JAXFIX_INLINE uint32_t index() const { return static_cast<uint32_t>(bits); }

  // A class whose coarse noise is above reach() times its weight, or that of any larger logit,
  // scores higher: E_i exceeds the noise over 2^16, and the margin covers all rounding.
  JAXFIX_INLINE float reach() const {
    const float score = bit_cast<float>(min(uint32_t(bits >> 32), to_bits(kInfinity<float>)));
    return score * 0x1.004p16f;
  }
};

template <class Real>
class GumbelScorer {
 public:
  JAXFIX_INLINE GumbelScorer(Real top, float temperature) : scale_(top, temperature) {}

  JAXFIX_INLINE float weight(Real x) const { return scale_.relative(x); }

  // Weights stop falling at kDeepestOctave, so the classes in the last octave have no score.
  JAXFIX_INLINE static bool has_score(float weight) { return weight >= kLeastWeight; }

  // If not, the class cannot beat the score that gave `reach`. This only spares work.
  JAXFIX_INLINE static bool may_win(uint32_t coarse, float weight, float reach) {
    return has_score(weight) & (static_cast<float>(static_cast<int>(coarse)) <= weight * reach);
  }

  // For a class that has one.
  JAXFIX_INLINE static GumbelScore score(const Stream& stream, uint32_t index, uint32_t coarse,
                                         float weight) {
    const Words<uint32_t> fine = stream.block(Purpose::kGumbelLow, index / kCoarseNoisePerBlock,
                                              index % kCoarseNoisePerBlock);
    const uint64_t word = uint64_t{coarse} << 48 | join_words(fine.word[0], fine.word[1]) >> 16;
    return {join_words(index, to_bits(static_cast<float>(exponential(word)) / weight))};
  }

 private:
  static constexpr float kLeastWeight = 1.0f / (1 << (kDeepestOctave - 1 - kMassBits));

  LogitScale<Real> scale_;
};

}  // namespace jaxfix
