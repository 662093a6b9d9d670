// The decoding ops' settings. Each filter comes down to a floor: the least logit that it keeps.
//
// top-k and top-p keep a class if the measure of the strictly larger ones is under a budget: their
// count and k, or their mass and p of the total. Both are integers, so any search finds one floor.
// With kFirstTies, the measure is of the classes ranked before it: by logit, then by index.
#pragma once

#include "core/sampling/cutoff.h"

namespace jaxfix {

// top-p alone takes several passes over a long row to find its floor, and one to test a given
// logit. So such a row first makes this many trial draws from all its classes, and returns the
// first that the filters keep. Only if they keep none is the draw made from the filtered row.
inline constexpr int kTrials = 4;
inline constexpr int kMostClassesWithoutTrials = 4096;

// Bits for the filters that a call was given. A row's own settings may still turn them off.
// kAlwaysTopK promises that none turns top-k off. kFirstTies comes only with top-k or top-p.
enum Filter : int { kHasTopK = 1, kHasTopP = 2, kHasMinP = 4, kAlwaysTopK = 8, kFirstTies = 16 };

JAXFIX_INLINE constexpr bool may_have_trials(int filters) {
  return (filters & (kHasTopP | kAlwaysTopK)) == kHasTopP;
}

// Distributions with a value of each setting. Without a temperature, they have no settings.
struct FilteredRows : WeightRows {
  Operand temperature;
  Operand top_k;
  Operand top_p;
  Operand min_p;
  int filters = 0;
};

// `before`, then the settings and the mask. Those from the `first_optional` setting may be left
// out.
inline std::vector<Port> with_settings(std::vector<Port> before, size_t first_optional = 4,
                                       Port mask = mask_port()) {
  const Port settings[] = {{"temperature", {DType::kF32}},
                           {"top_k", {DType::kS32}},
                           {"top_p", {DType::kF32}},
                           {"min_p", {DType::kF32}}};
  for (size_t i = 0; i < std::size(settings); ++i)
    before.push_back(i < first_optional ? settings[i] : settings[i].optional());
  before.push_back(mask);
  return before;
}

// The operands in which two distributions may differ.
inline std::vector<Name> distribution_operands(Name logits) {
  return {logits, "temperature", "top_k", "top_p", "min_p", "mask"};
}

inline ScratchPort kept_scratch() {
  return {"kept", [](const Sizes& sizes) { return KeptLayout(sizes.at("classes")).bytes; },
          distribution_operands("logits")};
}

inline FilteredRows read_settings(const Arguments& arguments, const WeightRows& rows,
                                  Shape distributions) {
  require(arguments["filters"] == 0 || arguments.has("min_p"), "the filters' settings");
  return {rows,
          arguments.operand("temperature", distributions),
          arguments.operand("top_k", distributions),
          arguments.operand("top_p", distributions),
          arguments.operand("min_p", distributions),
          static_cast<int>(arguments["filters"])};
}

// For an op with a result row for each distribution.
inline FilteredRows read_filtered_rows(const Arguments& arguments) {
  const Shape rows = arguments.rows();
  require(arguments.rows_of("kept").count() == rows.count(), "scratch for each row");
  return read_settings(arguments, read_logits(arguments, rows), rows);
}

struct Settings {
  float temperature = 1;
  int32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  bool first_ties = false;

  Settings() = default;

  JAXFIX_INLINE Settings(const FilteredRows& call, int64_t distribution) {
    if (call.temperature.data == nullptr) return;
    temperature = call.temperature.as<float>()[call.temperature.rows(distribution)];
    if (call.filters & kHasTopK) top_k = call.top_k.as<int32_t>()[call.top_k.rows(distribution)];
    if (call.filters & kHasTopP) top_p = call.top_p.as<float>()[call.top_p.rows(distribution)];
    if (call.filters & kHasMinP) min_p = call.min_p.as<float>()[call.min_p.rows(distribution)];
    first_ties = call.filters & kFirstTies;
  }

  template <class Scale>
  JAXFIX_INLINE Fault fault(uint64_t ordered_top) const {
    if (!(temperature >= 0)) return Fault::kTemperature;
    if (!(top_p >= 0 && top_p <= 1)) return Fault::kTopP;
    if (!(min_p >= 0 && min_p <= 1)) return Fault::kMinP;
    return fault_of<Scale>(ordered_top);
  }

  JAXFIX_INLINE bool greedy() const { return temperature == 0; }
  JAXFIX_INLINE bool has_top_k(int64_t classes) const { return top_k > 0 && top_k < classes; }
  JAXFIX_INLINE bool has_top_p() const { return top_p < 1; }

  JAXFIX_INLINE bool has_trials(int64_t classes) const {
    return has_top_p() && !has_top_k(classes) && !greedy() && classes > kMostClassesWithoutTrials;
  }

  // Only ties with the top have mass at temperature 0, and the lowest word draws the first.
  JAXFIX_INLINE uint64_t word(uint64_t random) const { return greedy() ? 0 : random; }

  // At least 1, so that the top survives.
  JAXFIX_INLINE uint64_t top_p_budget(uint64_t total) const {
    const double share = -floor(-(top_p * static_cast<double>(total)));
    return max(static_cast<uint64_t>(share), uint64_t{1});
  }

  template <class Real>
  JAXFIX_INLINE Real min_p_floor(Real top) const {
    if (min_p == 0 || temperature == kInfinity<float>) return -kLargest<Real>;
    const double depth = temperature * natural_log(min_p);
    const Real nearest = static_cast<Real>(max(top + depth, -double{kLargest<Real>}));
    if (static_cast<double>(nearest) - top >= depth) return nearest;
    return LogitScale<Real>::value(LogitScale<Real>::ordered_bits(nearest) + 1);
  }

  // No lower logit adds to any sum of masses, on any scale.
  template <class Real>
  JAXFIX_INLINE Real deepest_with_mass(Real top) const {
    return max(top - Real{100} * temperature, -kLargest<Real>);
  }

  // Near the lowest logit that top-p could keep. It only guides a search.
  template <class Real>
  JAXFIX_INLINE Real top_p_reach(Real top, int64_t classes) const {
    const int octaves = bit_length(classes) - exponent_of(1 - top_p);
    return max(top - static_cast<Real>(octaves * 0.7f * temperature), -kLargest<Real>);
  }
};

// The first trial that is kept, or else `direct`.
template <class T>
JAXFIX_INLINE int64_t first_kept(RowView<T> logits, const int32_t* trials,
                                 const Cutoff<Wide<T>>& cutoff, int64_t direct) {
  for (int i = kTrials - 1; i >= 0; --i)
    direct = cutoff.keeps(logits[trials[i]], trials[i]) ? trials[i] : direct;
  return direct;
}

// top-p's masses are all on the row's scale.
template <class Real>
class NucleusMass {
 public:
  // For a row of at most kUnshiftedClasses.
  JAXFIX_INLINE NucleusMass(Real top, float temperature) : scale_(top, temperature), gain_(1) {}

  // `total_of(masses)` sums them over the row. Only a row long enough to overflow needs it.
  template <class TotalOf>
  JAXFIX_INLINE NucleusMass(Real top, float temperature, int64_t classes, TotalOf total_of)
      : NucleusMass(top, temperature) {
    if (JAXFIX_RARELY(classes > kUnshiftedClasses)) {
      gain_ = 0x1p-10f;
      gain_ = power_of_two<float>(min(52 - bit_length(total_of(*this) + classes), 10));
    }
  }

  JAXFIX_INLINE uint64_t operator()(Real x) const { return to_mass(scale_.relative(x) * gain_); }
  JAXFIX_INLINE double as_double(Real x) const { return rint(scale_.relative(x) * gain_); }

 private:
  LogitScale<Real> scale_;
  float gain_;
};

// Equal bins from `high` down to `low`; anything lower joins the last. Monotone, and for low < high
// the two never share a bin, so that a search which narrows to one bin always advances.
template <class Real>
class Bins {
 public:
  JAXFIX_INLINE Bins(Real low, Real high, int count) : last_(kRounder + (count - 1)) {
    constexpr Real kBig = sizeof(Real) == 4 ? 0x1p60 : 0x1p500;
    const Real span = high - low;
    prescale_ = span > kBig ? 1 / kBig : span > 0 && span < 1 / kBig ? kBig : 1;
    high_ = high * prescale_;
    per_unit_ = span > 0 ? (count - 1) / fma(low, -prescale_, high_) : 1;
  }

  // Any x above `high` gives a meaningless bin.
  JAXFIX_INLINE int operator()(Real x) const {
    const Real rounded = min(fma(fma(x, -prescale_, high_), per_unit_, kRounder), last_);
    return static_cast<int>(to_bits(rounded) & 0xffff);
  }

 private:
  static constexpr Real kRounder = sizeof(Real) == 4 ? 0x1p23 : 0x1p52;
  Real last_;
  Real prescale_;
  Real high_;
  Real per_unit_;
};

}  // namespace jaxfix
