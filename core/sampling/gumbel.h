// The Gumbel-max draw, as a race with one winner: class i finishes at E_i / w_i, with E_i
// exponential, and -ln E_i is its Gumbel noise.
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

// A finishing time's bits, then the class's index. The least wins. Two times are equal once in
// about 2^23 races, which is too seldom to favour low indices.
struct Finish {
  uint64_t bits = UINT64_MAX;

  JAXFIX_INLINE uint32_t index() const { return static_cast<uint32_t>(bits); }

  // A class whose coarse noise is above reach() times its weight, or that of any larger logit,
  // finishes later: E_i exceeds the noise over 2^16, and the margin covers all rounding.
  JAXFIX_INLINE float reach() const {
    const float time = bit_cast<float>(min(uint32_t(bits >> 32), to_bits(kInfinity<float>)));
    return time * 0x1.004p16f;
  }
};

template <class Real>
class GumbelRace {
 public:
  JAXFIX_INLINE GumbelRace(Real top, float temperature) : scale_(top, temperature) {}

  JAXFIX_INLINE float weight(Real x) const { return scale_.relative(x); }

  // Weights stop falling at kDeepestOctave, so the classes in the last octave do not run.
  JAXFIX_INLINE static bool runs(float weight) { return weight >= kLeastWeight; }

  // If not, the class cannot beat the finish that gave `reach`. This only spares work.
  JAXFIX_INLINE static bool may_win(uint32_t coarse, float weight, float reach) {
    return runs(weight) & (static_cast<float>(static_cast<int>(coarse)) <= weight * reach);
  }

  // For a class that runs.
  JAXFIX_INLINE static Finish finish(const Stream& stream, uint32_t index, uint32_t coarse,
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
