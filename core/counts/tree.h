// Multinomial counts: n is split down a binary tree of the weights' sums, by a binomial at each
// node.
//
// Node i of height h covers the classes from i 2^h up to (i + 1) 2^h, and h, i and the attempt name
// its random numbers. So the counts depend neither on how the tree is cut up, nor on zeros that pad
// a row.
#pragma once

#include "core/counts/binomial.h"
#include "core/random/philox.h"
#include "core/sampling/masses.h"

namespace jaxfix {

// A sum of weights. So that float64 weights of every size add up with no pass to find a scale, a
// negative value stands for its magnitude times 2^64. A NaN has a Fault in its low bits.
struct Subtotal {
  double value;

  template <class T>
  JAXFIX_INLINE static Subtotal of(T weight) {
    const double x = widen(weight);
    const Fault fault = x != x ? Fault::kNaN : x < 0 ? Fault::kNegative : Fault::kInfinite;
    const double bad = bit_cast<double>(to_bits(kNaN<double>) | static_cast<uint64_t>(fault));
    return {x >= 0 && x <= kLargest<double> ? abs(x) : bad};
  }

  JAXFIX_INLINE static Subtotal of(Subtotal sum) { return sum; }

  JAXFIX_INLINE Fault fault() const {
    if (value != value) return static_cast<Fault>(to_bits(value) & 0xff);
    return value == 0 ? Fault::kNoMass : Fault::kNone;
  }

  JAXFIX_INLINE double reduced() const { return value < 0 ? -value : value * 0x1p-64; }

  JAXFIX_INLINE Subtotal operator+(Subtotal other) const {
    const double plain = value + other.value;
    const bool fits = min(value, other.value) >= 0 && plain <= kLargest<double>;
    const uint64_t fault = max(fault_bits(), other.fault_bits());
    return {fault != 0 ? bit_cast<double>(fault) : fits ? plain : -(reduced() + other.reduced())};
  }

 private:
  JAXFIX_INLINE uint64_t fault_bits() const { return value != value ? to_bits(value) : 0; }
};

// The binomial is drawn for the lighter child, whose chance would be lost in 1 - p.
struct Fork {
  double odds;
  bool left_is_lighter;

  JAXFIX_INLINE Fork(Subtotal left, Subtotal right) {
    const bool reduce = min(left.value, right.value) < 0;
    const double a = reduce ? left.reduced() : left.value;
    const double b = reduce ? right.reduced() : right.value;
    left_is_lighter = a <= b;
    odds = min(a, b) / max(a, b);
  }
};

// A count in the tree is a whole double. Every node of a bad row has this one.
inline constexpr double kNoCount = -1;

JAXFIX_INLINE bool needs_binomial(double count, double odds) { return count > 0 && odds > 0; }

// One child's count, where `drawn` is the binomial, or 0 if none was needed.
JAXFIX_INLINE double share_of(double count, double drawn, bool lighter) {
  return lighter && count > 0 ? drawn : count - drawn;
}

// Words 0 and 1 make an attempt's first uniform number, and words 2 and 3 its second.
template <class V>
JAXFIX_INLINE Words<V> node_words(const StreamOf<V>& stream, int height, V node, uint32_t attempt) {
  return stream.block(Purpose::kSplit, node, splat<V>(height), attempt);
}

}  // namespace jaxfix
