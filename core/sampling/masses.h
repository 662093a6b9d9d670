// Weights and logits as integer masses: the definition of a draw with replacement.
//
// A row is cut into tiles. Each class gets an integer mass on the scale of its tile's largest
// value, and each tile a factor that brings its running sums to the scale of the row's largest.
// So a row is read once, in any order, and a class of no mass owns an empty interval.
#pragma once

#include "core/base/elementary.h"
#include "core/sampling/rows.h"

namespace jaxfix {

inline constexpr int kTile = 512;

// A tile's largest class has mass in [2^41, 2^42]. More bits would let a logit 64 below the row's
// largest be drawn; fewer would miss the absolute bound of 2^-40.
inline constexpr int kMassBits = 41;

// Rounds to the nearest integer, for values below 2^52.
JAXFIX_INLINE uint64_t to_mass(float relative) {
#ifdef __CUDA_ARCH__
  return __float2ull_rn(relative);
#else
  return to_bits(static_cast<double>(relative) + 0x1p52) - to_bits(0x1p52);
#endif
}

// No mass is left this many octaves below a top, and a depth of 1 means so many.
inline constexpr int kDeepestOctave = 64;

// What a temperature multiplies a difference of logits by, to give a depth. At the extremes, logits
// are first scaled by a power of two, so that neither their differences nor the slope leave the
// range.
template <class Real>
struct Slope {
  static constexpr Real kBig = sizeof(Real) == 4 ? 0x1p60 : 0x1p500;
  static constexpr Real kLeast = 1 / (kBig * kBig);

  float temperature;
  Real prescale;
  Real value;

  JAXFIX_INLINE Slope(float temperature)
      : Slope(temperature, temperature > 0x1p100f ? 1 / kBig : 1) {}

  // At temperature 0, only ties with the top keep any mass. At infinity, -inf still has none.
  JAXFIX_INLINE Slope(float temperature, Real prescale)
      : temperature(temperature),
        prescale(prescale),
        value(max(min(Real(kLog2E) / (abs(temperature) * prescale), kBig * kBig) / kDeepestOctave,
                  kLeast)) {}

  // Under a larger top, any difference at all is too much for so low a temperature.
  JAXFIX_INLINE Slope under(Real top) const {
    const bool tiny = temperature < 0x1p-100f && abs(top) < 1 / kBig;
    return JAXFIX_RARELY(tiny) ? Slope(temperature, kBig) : *this;
  }
};

// A scale turns the values of a tile or a row into masses, given the largest, its `top`.
//
// A value's `ordered_bits` compare as unsigned integers, like the keys of a radix sort. Every bad
// value is above every good one, so one maximum both finds the top and checks the row.
template <class R>
class WeightScale {
 public:
  using Real = R;
  static constexpr bool kLog = false;
  static constexpr Real kAbsent = 0;

  // -0 is a plain zero.
  JAXFIX_INLINE static Bits<Real> ordered_bits(Real x) { return to_bits(x + 0); }
  JAXFIX_INLINE static Real value(uint64_t ordered) { return bit_cast<Real>(Bits<Real>(ordered)); }

  JAXFIX_INLINE WeightScale(Real top, const Slope<Real>&)
      : exponent_(exponent_of(top)), scale_(kMassBits - exponent_) {}

  JAXFIX_INLINE float relative(Real x) const { return static_cast<float>(scale_.times(x)); }

  JAXFIX_INLINE double factor(Real tile_top) const {
    return power_of_two<double>(max(min(exponent_of(tile_top) - exponent_, 0), -60));
  }

 private:
  int exponent_;
  PowerOfTwo<Real> scale_;
};

template <class R>
class LogitScale {
 public:
  using Real = R;
  static constexpr bool kLog = true;
  static constexpr Real kAbsent = -kInfinity<Real>;

  JAXFIX_INLINE static Bits<Real> ordered_bits(Real x) {
    using Word = Bits<Real>;
    const Word bits = to_bits(x + 0), negative = 0 - (bits >> (8 * sizeof(Word) - 1));
    return (bits ^ (negative | kSignBit<Real>)) | (0 - Word{x != x});
  }

  JAXFIX_INLINE static Real value(uint64_t ordered) {
    const Bits<Real> bits = static_cast<Bits<Real>>(ordered);
    return bit_cast<Real>(bits & kSignBit<Real> ? bits ^ kSignBit<Real> : ~bits);
  }

  JAXFIX_INLINE LogitScale(Real top, const Slope<Real>& slope)
      : slope_(slope.under(top)), offset_(max(top, -kLargest<Real>) * slope_.prescale) {}

  JAXFIX_INLINE float depth(Real x) const {
    return at_most_one(static_cast<float>(fma(x, -slope_.prescale, offset_) * slope_.value));
  }

  JAXFIX_INLINE float relative(Real x) const {
    return exp2_below<kMassBits, kDeepestOctave>(depth(x));
  }

  JAXFIX_INLINE double factor(Real tile_top) const { return relative(tile_top) * 0x1p-41; }

 private:
  Slope<Real> slope_;
  Real offset_;
};

template <class T, bool kLog>
using ScaleFor = std::conditional_t<kLog, LogitScale<Wide<T>>, WeightScale<Wide<T>>>;

// Calls `visit` with an element and with whether the call's values are logits.
template <class Visit>
void dispatch_weighted(const WeightRows& call, Visit&& visit) {
  dispatch_float(call.dtype, [&](auto element) {
    return call.log ? visit(element, std::true_type{}) : visit(element, std::false_type{});
  });
}

// Calls `visit` with an element for logits that may have a mask. Merely allowing for one slows a
// GPU's filters by a tenth, so the dtypes that models use also get kernels that do not.
template <class Visit>
void dispatch_logits(const WeightRows& call, Visit&& visit) {
  dispatch_float(call.dtype, [&](auto element) {
    using T = decltype(element);
    if constexpr (std::is_same_v<T, float> || std::is_same_v<T, BFloat16>) {
      if (!call.mask.data) return visit(element);
    }
    visit(Masked<T>{});
  });
}

// As dispatch_weighted, for kernels that also serve the decoding ops.
template <class Visit>
void dispatch_maskable(const WeightRows& call, Visit&& visit) {
  if (call.log)
    return dispatch_logits(call, [&](auto element) { visit(element, std::true_type{}); });
  dispatch_float(call.dtype, [&](auto element) { visit(element, std::false_type{}); });
}

template <class Scale>
JAXFIX_INLINE Fault fault_of(uint64_t ordered_top) {
  const auto top = Scale::value(ordered_top);
  if (top != top) return Fault::kNaN;
  if (top == Scale::kAbsent) return Fault::kNoMass;
  if (!Scale::kLog && top < 0) return Fault::kNegative;
  return top > kLargest<typename Scale::Real> ? Fault::kInfinite : Fault::kNone;
}

// What a filter has cut counts as absent.
template <class Scale, class Real>
JAXFIX_INLINE Real above_floor(Real x, [[maybe_unused]] Real floor) {
  if constexpr (Scale::kLog) {
    return x < floor ? Scale::kAbsent : x;
  } else {
    return x;
  }
}

// A running sum of a tile's masses, on the row's scale. Monotone in `mass`.
JAXFIX_INLINE uint64_t rescale(uint64_t mass, double factor) {
  return static_cast<int64_t>(static_cast<double>(static_cast<int64_t>(mass)) * factor);
}

// Whether rescale(mass, factor) <= offset.
JAXFIX_INLINE bool ends_by(uint64_t mass, double factor, uint64_t offset) {
  return static_cast<double>(static_cast<int64_t>(mass)) * factor <
         static_cast<double>(static_cast<int64_t>(offset + 1));
}

// Rows up to this long total at most 2^63. A longer one is shifted down by what a coarse total
// says.
inline constexpr int64_t kUnshiftedClasses = int64_t{1} << 21;
JAXFIX_INLINE uint64_t coarse_mass(uint64_t tile_mass) { return tile_mass >> 12; }
JAXFIX_INLINE int shift_for(uint64_t coarse_total) { return max(bit_length(coarse_total) - 51, 0); }

struct alignas(16) TileRecord {
  uint64_t mass;  // On the tile's scale. A scan makes it the tile's end, on the row's.
  uint64_t ordered_top;
};

struct RowSummary {
  uint64_t ordered_top;
  uint64_t total;
  int shift;
  Fault fault;
};

template <class Scale>
class RowScale {
 public:
  JAXFIX_INLINE RowScale(const RowSummary& row, float temperature)
      : scale_(Scale::value(row.ordered_top), temperature),
        unit_(power_of_two<double>(-row.shift)) {}

  JAXFIX_INLINE double factor(uint64_t ordered_tile_top) const {
    return scale_.factor(Scale::value(ordered_tile_top)) * unit_;
  }

  JAXFIX_INLINE uint64_t mass(const TileRecord& tile) const {
    return rescale(tile.mass, factor(tile.ordered_top));
  }

 private:
  Scale scale_;
  double unit_;
};

// The first index in [begin, end) that is not `before`, or `end`. Those that are come first.
template <class Index, class Before>
JAXFIX_INLINE Index partition_point(Index begin, Index end, Before before) {
  Index count = end - begin + 1;  // Of possible answers, from `begin`.
  for (Index half; (half = count / 2) > 0; count -= half) {
    begin = before(begin + half - 1) ? begin + half : begin;
  }
  return begin;
}

}  // namespace jaxfix
