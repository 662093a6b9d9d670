// A binomial variate from uniform numbers, for any whole n up to 2^53.
//
// The chance of a success is given as its odds, p / (1 - p), which are at most 1. An attempt gives
// the variate, or kRejected and is then made again with new numbers.
#pragma once

#include "core/base/elementary.h"

namespace jaxfix {

inline constexpr double kRejected = -1;

// At most 1 attempt in 4 is rejected, so the limit is there only to end the loop.
inline constexpr uint32_t kMostAttempts = 64;

// An odd multiple of 2^-53, from the word's top 52 bits.
template <class V>
JAXFIX_INLINE V open_unit(Bits<V> word) {
  return bit_cast<V>(word >> 12 | to_bits(1.0)) - (1 - 0x1p-53);
}

template <class V>
JAXFIX_INLINE V binomial_mean(V n, V odds) {
  return n * odds / (1.0 + odds);
}

// Below a mean of 32, a search from 0 is cheaper than rejection on a GPU and in SIMD lanes.
JAXFIX_INLINE bool has_small_mean(double n, double odds) { return n * odds < 32 * (1 + odds); }

template <class V>
JAXFIX_INLINE V chance_of_none(V n, V odds) {
  return exp_of_minus(n * log_one_plus(odds));
}

// Inverts the distribution function at u, for a small mean. Both u and the chance of k are kept
// multiplied by k!, which saves a division. Only a u that rounding has left uncovered is rejected.
template <class V>
JAXFIX_INLINE V attempt_by_search(V n, V odds, V chance_of_none, V u) {
  constexpr double kFarthest = 128;  // Its chance is below 2^-120.
  V successes{}, chance = chance_of_none;
  for (double k = 0; k < kFarthest; ++k) {
    u -= chance;
    const auto beyond = u > 0.0;
    if (!any(beyond)) break;
    successes = beyond ? successes + 1.0 : successes;
    chance = beyond ? chance * ((n - k) * odds) : V{};
    u *= k + 1;
  }
  return successes < kFarthest ? successes : splat<V>(kRejected);
}

// sqrt(2 pi mean) times the Poisson probability of k, as exp(exponent) * above / below.
template <class V>
struct PoissonChance {
  V exponent;
  V above = splat<V>(1);
  V below = splat<V>(1);

  // Loader's form (2000), in which only terms of the size of k - mean cancel.
  JAXFIX_INLINE PoissonChance(V k, V mean) {
    constexpr double kLeastForSeries = 10;
    while (JAXFIX_RARELY(any(k < kLeastForSeries))) {
      const auto low = k < kLeastForSeries;
      k = low ? k + 1.0 : k;
      above = low ? above * k : above;
      below = low ? below * mean : below;
    }
    exponent = (k - mean) - (k + 0.5) * log_ratio(k, mean) - stirling_error(k);
  }

 private:
  // ln k! less Stirling's formula (DLMF 5.11.1), within 2^-50.
  JAXFIX_INLINE static V stirling_error(V k) {
    const V r = 1.0 / k, s = r * r;
    const V tail = 1.0 / 1680 - s * (1.0 / 1188 - s * (691.0 / 360360));
    return r * (1.0 / 12 - s * (1.0 / 360 - s * (1.0 / 1260 - s * tail)));
  }
};

// Transformed rejection, for a mean that is not small, under the hat of Hormann's BTRS (1993).
//
// A binomial is two Poisson variates given their sum, so its probability is a product of theirs.
// That needs no mode and has no large terms. BTRS's squeeze is left out, as some lane of a warp or
// a vector nearly always fails it.
template <class V>
class Hat {
 public:
  JAXFIX_INLINE Hat(V n, V odds) : n_(n), mean_(binomial_mean(n, odds)) {
    const V q = 1.0 / (1.0 + odds), deviation = sqrt(mean_ * q);
    b_ = 1.15 + 2.53 * deviation;
    a_ = 0.0248 * b_ + 0.01 * (1.0 - q) - 0.0873;
    height_ = 1.5 + 2.83 * deviation;  // At least 0.4% above what any n and odds need.
  }

  JAXFIX_INLINE V attempt(V u, V v) const {
    const V centred = u - 0.5, steepness = 1.0 / (0.5 - abs(centred));
    // The mean's whole part is added last, where it cannot round the rest.
    const V whole = floor(mean_);
    const V proposed = whole + floor((2.0 * a_ * steepness + b_) * centred + (mean_ - whole + 0.5));
    const V k = min(max(proposed, V{}), n_);
    const PoissonChance<V> successes(k, mean_), failures(n_ - k, n_ - mean_);
    const V slope = a_ * steepness * steepness + b_;
    const V level = log_ratio(v * height_ * (successes.below * failures.below),
                              slope * (successes.above * failures.above));
    const V kept = level <= successes.exponent + failures.exponent ? k : splat<V>(kRejected);
    return k == proposed ? kept : splat<V>(kRejected);
  }

 private:
  V n_, mean_, a_, b_, height_;
};

// What stands in after kMostAttempts.
JAXFIX_INLINE double last_resort(double n, double odds) { return floor(binomial_mean(n, odds)); }

}  // namespace jaxfix
