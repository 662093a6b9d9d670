// The stages that turn a row into the intervals of core/sampling/masses.h.
#pragma once

#include "core/sampling/filters.h"
#include "cpu/rows/cut_row.h"

namespace jaxfix::cpu {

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
    const Tile<T> tile = row.tile(index);
    const auto relative = relatives_in(index);
    uint64_t mass = 0;
    if constexpr (kLog) {
      // In one loop, each step's chain is too long for a core to overlap it with the next.
      alignas(64) float relatives[kTile];
      for (int i = 0; i < tile.size; ++i) relatives[i] = relative(tile.values[i]);
      for (int i = 0; i < tile.size; ++i) mass += to_mass(relatives[i]);
    } else {
      for (int i = 0; i < tile.size; ++i) mass += to_mass(relative(tile.values[i]));
    }
    return mass;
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
    ordered_tops[tile] = row.tile(tile).template ordered_top<Scale>();
    if (tile + 1 < row.tiles()) row.tile(tile + 1).prefetch();
    masses[tile] = weighed.mass_of_tile(tile);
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

// For a row with no fault.
template <class T, bool kLog>
ClassEnds write_class_ends(const Context& context, const WeighedRow<T, kLog>& weighed,
                           uint64_t* ends) {
  const RowScale<ScaleFor<T, kLog>> scale(weighed.summary, weighed.temperature);
  for_each_tile(context, weighed.row.classes, [&](int64_t index) {
    const Tile<T> tile = weighed.row.tile(index);
    const auto mass_of = weighed.masses_in(index);
    const double factor = scale.factor(weighed.tops.ordered_tops[index]);
    const uint64_t start = weighed.start_of(index);
    uint64_t* __restrict sums = ends + index * kTile;
    for (int i = 0; i < tile.size; ++i) sums[i] = mass_of(tile.values[i]);
    uint64_t sum = 0;
    for (int i = 0; i < tile.size; ++i) sums[i] = sum += sums[i];
    for (int i = 0; i < tile.size; ++i) sums[i] = start + rescale(sums[i], factor);
  });
  return {ends, weighed.row.classes};
}

}  // namespace jaxfix::cpu
