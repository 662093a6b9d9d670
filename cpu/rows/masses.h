// The stages that turn a row into the intervals of core/sampling/masses.h.
#pragma once

#include "core/sampling/filters.h"
#include "cpu/rows/cut_row.h"

namespace jaxfix::cpu {

// The sum of to_mass over up to a tile, with no widening. One rounder splits off the multiples of
// 2^21, and another rounds the rest. Each leaves a whole number in its low bits.
JAXFIX_INLINE uint64_t sum_of_masses(const float* relatives, int size) {
  static_assert(kMassBits == 41 && kTile <= 512, "neither sum may overflow");
  constexpr float kHigh = 0x1.8p44f, kLow = 0x1.8p23f;
  uint32_t highs = 0, lows = 0;
  for (int i = 0; i < size; ++i) {
    const float high = relatives[i] + kHigh;
    highs += to_bits(high);
    lows += to_bits(relatives[i] + (kHigh + kLow - high));
  }
  return (uint64_t{highs - size * to_bits(kHigh)} << 21) + int32_t(lows - size * to_bits(kLow));
}

// In one loop with the sum, each step's chain is too long for a core to overlap it with the next.
// Prefetches are spread over the steps, as a burst would stall the core.
template <class T, class Relative>
JAXFIX_INLINE uint64_t weigh_tile(Tile<T> tile, Relative relative) {
  alignas(64) float relatives[kTile];
  int first = 0;
  for (; first + kTileStep <= tile.size; first += kTileStep) {
    prefetch_past(tile.values, first, kTileStep);
    for (int i = 0; i < kTileStep; ++i) relatives[first + i] = relative(tile.values[first + i]);
  }
  for (int i = first; i < tile.size; ++i) relatives[i] = relative(tile.values[i]);
  return sum_of_masses(relatives, tile.size);
}

// A row with the end of each tile's interval. With a fault, only its tops and summary hold.
template <class T, bool kLog>
struct WeighedRow {
  using Scale = ScaleFor<T, kLog>;

  CutRow<T> row;
  float temperature;
  TileTops tops;
  const uint64_t* tile_ends;
  RowSummary summary;

  uint64_t start_of(int64_t tile) const { return tile > 0 ? tile_ends[tile - 1] : 0; }

  // A function from one of the tile's values to its mass before rounding, on the tile's scale.
  JAXFIX_INLINE auto relatives_in(int64_t tile) const {
    return [scale = TileScale<Scale>(tops.ordered_tops[tile], temperature),
            floor = row.floor_in(tile)](T x) {
      return scale.relative(above_floor<Scale>(widen(x), floor));
    };
  }

  JAXFIX_INLINE auto masses_in(int64_t tile) const {
    return [relative = relatives_in(tile)](T x) { return to_mass(relative(x)); };
  }

  uint64_t mass_of_tile(int64_t index) const {
    return weigh_tile(row.tile(index), relatives_in(index));
  }

  // Of the tile's largest value and its ties.
  uint64_t mass_of_top(int64_t index) const {
    const Tile<T> tile = row.tile(index);
    const Wide<T> top = Scale::value(tops.ordered_tops[index]);
    return count_equal(tile.values, tile.size, top) *
           to_mass(Scale(top, temperature).relative(top));
  }
};

// Turns the tiles' masses, each on its own scale, into their ends on the row's.
template <class Scale>
RowSummary scan_tiles(TileTops tops, int64_t classes, const Settings& settings, uint64_t* masses) {
  RowSummary row{tops.ordered_top, 0, 0, settings.fault<Scale>(tops.ordered_top)};
  if (row.fault != Fault::kNone) return row;
  const int64_t tiles = ceil_div(classes, kTile);
  if (classes > kUnshiftedClasses) {
    const RowScale<Scale> unshifted(row, settings.temperature);
    uint64_t coarse = 0;
    for (int64_t t = 0; t < tiles; ++t)
      coarse += coarse_mass(unshifted.mass({masses[t], tops.ordered_tops[t]}));
    row.shift = shift_for(coarse);
  }
  const RowScale<Scale> scale(row, settings.temperature);
  for (int64_t t = 0; t < tiles; ++t) masses[t] = scale.mass({masses[t], tops.ordered_tops[t]});
  for (int64_t t = 0; t < tiles; ++t) masses[t] = row.total += masses[t];
  return row;
}

// Weighs every class, in one pass. Only the settings' temperature and faults count.
template <bool kLog, class T>
WeighedRow<T, kLog> weigh_row(const Context& context, Row<T> row, const Settings& settings,
                              Scratch<uint64_t>& scratch) {
  using Scale = ScaleFor<T, kLog>;
  uint64_t* ordered_tops = scratch.reserve(2 * row.tiles());
  uint64_t* masses = ordered_tops + row.tiles();
  WeighedRow<T, kLog> weighed{{row}, settings.temperature, {ordered_tops, 0}, masses, {}};
  for_each_tile(context, row.classes, [&](int64_t tile) {
    const Tile<T> here = row.tile(tile);
    ordered_tops[tile] = here.template ordered_top<Scale>();
    const TileScale<Scale> scale(ordered_tops[tile], settings.temperature);
    masses[tile] = weigh_tile(here, [=](T x) { return scale.relative(widen(x)); });
  });
  weighed.tops.ordered_top = *std::max_element(ordered_tops, ordered_tops + row.tiles());
  weighed.summary = scan_tiles<Scale>(weighed.tops, row.classes, settings, masses);
  return weighed;
}

// Weighs the logits that are kept, and reads only the tiles where those have mass.
template <class T>
WeighedRow<T, true> weigh_kept(const Context& context, const CutRow<T>& row, TileTops tops,
                               const Settings& settings, Scratch<uint64_t>& scratch) {
  using Scale = LogitScale<Wide<T>>;
  uint64_t* masses = scratch.reserve(row.tiles());
  WeighedRow<T, true> weighed{row, settings.temperature, tops, masses, {}};
  const Wide<T> deepest = settings.deepest_with_mass(Scale::value(tops.ordered_top));
  for_each_tile(context, row.classes, [&](int64_t tile) {
    const Wide<T> top = Scale::value(tops.ordered_tops[tile]), floor = row.floor_in(tile);
    // Ties with the floor can be in every tile, however few classes a filter asks for.
    masses[tile] = top < max(floor, deepest) ? 0
                   : top == floor            ? weighed.mass_of_top(tile)
                                             : weighed.mass_of_tile(tile);
  });
  weighed.summary = scan_tiles<Scale>(tops, row.classes, settings, masses);
  return weighed;
}

// The end of each class's interval.
struct ClassEnds {
  uint64_t* ends;
  int64_t classes;

  uint64_t total() const { return ends[classes - 1]; }
};

// These two are for a row with no fault.
template <class T, bool kLog>
void write_ends_in_tile(const WeighedRow<T, kLog>& weighed, int64_t index,
                        uint64_t* __restrict ends) {
  const Tile<T> tile = weighed.row.tile(index);
  const auto mass_of = weighed.masses_in(index);
  const RowScale<ScaleFor<T, kLog>> scale(weighed.summary, weighed.temperature);
  const double factor = scale.factor(weighed.tops.ordered_tops[index]);
  const uint64_t start = weighed.start_of(index);
  for (int i = 0; i < tile.size; ++i) ends[i] = mass_of(tile.values[i]);
  constexpr int kStep = 16;
  uint64_t sum = 0;
  int first = 0;
  for (; first + kStep <= tile.size; first += kStep) {
    prefetch_past(tile.values, first, kStep);
    JAXFIX_UNROLL
    for (int i = 0; i < kStep; ++i) ends[first + i] = sum += ends[first + i];
  }
  for (int i = first; i < tile.size; ++i) ends[i] = sum += ends[i];
  for (int i = 0; i < tile.size; ++i) ends[i] = start + rescale(ends[i], factor);
}

template <class T, bool kLog>
ClassEnds write_class_ends(const Context& context, const WeighedRow<T, kLog>& weighed,
                           uint64_t* ends) {
  for_each_tile(context, weighed.row.classes,
                [&](int64_t tile) { write_ends_in_tile(weighed, tile, ends + tile * kTile); });
  return {ends, weighed.row.classes};
}

}  // namespace jaxfix::cpu
