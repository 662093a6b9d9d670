// Reads one row of a table. Searches are bounded by the row's size alone, so wrong sums never lead
// outside the row, and a draw checks the run that it lands in.
#pragma once

#include "core/table/calls.h"

namespace jaxfix {

// The tile that holds a point.
struct TileUnderPoint {
  uint32_t first_class;
  const uint64_t* run_ends;
  uint64_t ordered_top;
  double factor;    // From the tile's scale to the row's.
  uint64_t offset;  // Of the point in the tile, on the row's scale.

  // Whether a running sum of the tile's masses ends by the point.
  JAXFIX_INLINE bool passes(uint64_t sum) const { return ends_by(sum, factor, offset); }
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

  JAXFIX_INLINE uint32_t tiles() const { return tiles_; }

  // In a row with no fault, a draw takes a point, and then the first tile, the first of its runs
  // and the first of their classes that does not end by it. Each back end has its way to search.
  JAXFIX_INLINE Points points(const TableSampleCall& call) const {
    return {call.method, static_cast<uint64_t>(call.draws), summary_.total};
  }

  JAXFIX_INLINE bool tile_ends_by(uint32_t tile, uint64_t point) const {
    return sums_.tile_ends[tile] <= point;
  }

  JAXFIX_INLINE TileUnderPoint tile_under(uint64_t point, uint32_t tile) const {
    const uint64_t ordered_top = sums_.tiles[tile].ordered_top;
    return {tile * kTile, sums_.run_ends + tile * kTileRuns, ordered_top,
            RowScale<Scale>(summary_, 1).factor(ordered_top),
            point - (tile > 0 ? sums_.tile_ends[tile - 1] : 0)};
  }

  JAXFIX_INLINE uint32_t first_class(const TileUnderPoint& tile, uint32_t run) const {
    return min(tile.first_class + run * kRun, classes_ - 1) / kRun * kRun;
  }

  // The tile's running sums over the run from class `first`. Past the row's end, values are absent.
  // Gives a fault unless they end as stored and hold the point, whose class then has mass.
  JAXFIX_INLINE Fault sum_run(const TileUnderPoint& tile, uint32_t first,
                              const Real (&values)[kRun], uint64_t (&ends)[kRun]) const {
    const Scale scale(Scale::value(tile.ordered_top), 1);
    const uint32_t run = first / kRun % kTileRuns;
    uint64_t sum = run > 0 ? tile.run_ends[run - 1] : 0;
#ifdef JAXFIX_SIMD
#pragma GCC unroll 4  // If wholly unrolled first, it is not vectorised.
#endif
    for (int i = 0; i < kRun; ++i) ends[i] = to_mass(scale.relative(values[i]));
    Bits<Real> top = 0;
    for (int i = 0; i < kRun; ++i) top = max(top, Scale::ordered_bits(values[i]));
    const bool starts_by_point = tile.passes(sum);
    for (int i = 0; i < kRun; ++i) ends[i] = sum += ends[i];
    const bool agrees = top <= tile.ordered_top && sum == tile.run_ends[run];
    return agrees && starts_by_point && !tile.passes(sum) ? Fault::kNone : Fault::kStaleSums;
  }

  // The masses' total is precise enough for this, but a small value's own mass is not.
  template <class T>
  JAXFIX_INLINE float probability(RowView<T> values, int32_t index) const {
    if (index < 0 || fault() != Fault::kNone) return kNaN<float>;
    const double value = values[index] + 0;
    const double top = Scale::value(summary_.ordered_top);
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
