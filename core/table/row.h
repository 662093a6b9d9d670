// Reads one row of a table. Every search is bounded by the row's size alone, so wrong sums can give
// a wrong class, but never one outside the row.
#pragma once

#include "core/table/format.h"

namespace jaxfix {

// The first index below `count` that is not `before`, or the last. Each step tests three at once,
// which halves the chain of loads that a draw waits for.
template <class Before>
JAXFIX_INLINE uint32_t search_by_quarters(uint32_t count, Before before) {
  const uint32_t last = count - 1;
  uint32_t first = 0;
  for (int shift = (bit_length(last | 1) - 1) & ~1; shift >= 0; shift -= 2) {
    uint32_t passed = 0;
    JAXFIX_UNROLL
    for (uint32_t quarter = 1; quarter < 4; ++quarter) {
      const uint32_t end = first + (quarter << shift) - 1;
      passed += uint32_t{end < last} & uint32_t{before(min(end, last))};
    }
    first += passed << shift;
  }
  return first;
}

// The run of classes that holds a point.
struct RunUnderPoint {
  uint32_t first_class;
  uint64_t top_rank;  // Of its tile.
  double factor;      // From the tile's scale to the row's.
  uint64_t offset;    // Of the point in the tile, on the row's scale.
  uint64_t start;     // Of the run, on the tile's scale.
};

template <class Scale>
class TableRow {
  using Real = typename Scale::Real;

 public:
  JAXFIX_INLINE TableRow(const TableRows& table, int64_t row)
      : classes_(static_cast<uint32_t>(table.classes)),
        tiles_((classes_ + kTile - 1) / kTile),
        sums_(table.sums_of(row)),
        summary_(sums_.summary<Scale>(tiles_)) {}

  JAXFIX_INLINE Fault fault() const { return summary_.fault; }

  // A draw is these four steps, for a row with no fault.
  JAXFIX_INLINE uint64_t point_of(uint64_t word) const {
    return multiply_high(word, summary_.total);
  }

  JAXFIX_INLINE uint32_t tile_under(uint64_t point) const {
    return search_by_quarters(tiles_, [&](uint32_t t) { return sums_.tile_ends[t] <= point; });
  }

  JAXFIX_INLINE RunUnderPoint run_under(uint64_t point, uint32_t tile) const {
    const uint64_t top_rank = sums_.tiles[tile].top_rank;
    const uint64_t offset = point - (tile > 0 ? sums_.tile_ends[tile - 1] : 0);
    const double factor = RowScale<Scale>(summary_, 1).factor(top_rank);
    const uint64_t* ends = sums_.run_ends + tile * kTileRuns;
    const uint32_t runs = min<uint32_t>((classes_ - tile * kTile + kRun - 1) / kRun, kTileRuns);
    const uint32_t run =
        search_by_quarters(runs, [&](uint32_t r) { return ends_by(ends[r], factor, offset); });
    return {tile * kTile + run * kRun, top_rank, factor, offset, run > 0 ? ends[run - 1] : 0};
  }

  // `values` are the run's, and absent past the row's end.
  JAXFIX_INLINE uint32_t class_under(const RunUnderPoint& run, const Real (&values)[kRun]) const {
    const Scale scale(Scale::value(run.top_rank), 1);
    uint64_t ends[kRun], sum = run.start;
    for (int i = 0; i < kRun; ++i) ends[i] = to_mass(scale.relative(values[i]));
    for (int i = 0; i < kRun; ++i) ends[i] = sum += ends[i];
    uint32_t index = run.first_class;
    for (int i = 0; i < kRun; ++i) index += ends_by(ends[i], run.factor, run.offset);
    return min(index, classes_ - 1);
  }

  // The masses' total is precise enough for this, but a small value's own mass is not.
  template <class T>
  JAXFIX_INLINE float probability(const T* values, int32_t index) const {
    if (index < 0 || fault() != Fault::kNone) return kNaN<float>;
    const double value = widen(values[index]) + 0;
    const double top = Scale::value(summary_.top_rank);
    const double total =
        to_double(summary_.total) * power_of_two<double>(summary_.shift - kMassBits);
    if constexpr (Scale::kLog) {
      return static_cast<float>(exp_of_minus(min(max(top - value, 0.0), 200.0)) / total);
    } else {
      return static_cast<float>(PowerOfTwo<double>(-exponent_of(top)).times(value) / total);
    }
  }

 private:
  uint32_t classes_;
  uint32_t tiles_;
  RowSums<const uint32_t> sums_;
  RowSummary summary_;
};

}  // namespace jaxfix
