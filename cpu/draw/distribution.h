// One row of weights or logits, read into the intervals of core/sampling/masses.h.
#pragma once

#include <memory>

#include "core/ops/multinomial.h"
#include "cpu/filter/filters.h"
#include "cpu/rows/tiles.h"

namespace jaxfix::cpu {

template <class T, bool kLog>
class Distribution {
  using Scale = ScaleFor<T, kLog>;
  using Real = Wide<T>;

 public:
  explicit Distribution(const SampleCall& call)
      : call_(call), tiles_(ceil_div(call.classes, kTile)), records_(new TileRecord[tiles_]) {}

  // The least logit that the filters keep.
  JAXFIX_INLINE Real floor_of(const Context& context, int64_t distribution,
                              const Settings& settings) const {
    if (!kLog || !call_.filters) return Scale::kAbsent;
    return filter_floor(context, call_.weights_of<T>(distribution), call_.classes, settings);
  }

  JAXFIX_INLINE RowSummary read(const Context& context, int64_t distribution,
                                const Settings& settings, Real floor) {
    values_ = call_.weights_of<T>(distribution);
    temperature_ = settings.temperature;
    floor_ = floor;
    return tiles_ == 1 ? read_only_tile(settings) : read_tiles(context, settings);
  }

  // The class under a point, from reading its tile again.
  JAXFIX_INLINE int64_t find(uint64_t point) const {
    if (tiles_ == 1) {
      int64_t index = 0;
      for (int64_t i = 0; i < call_.classes; ++i) index += int64_t(only_ends_[i]) <= int64_t(point);
      return index;
    }
    return find_in_tiles(point);
  }

  void write_ends(const Context& context, uint64_t* ends) const {
    const RowScale<Scale> scale(row_, temperature_);
    for_each_tile(context, call_.classes, [&](int64_t tile) {
      uint64_t* sums = ends + tile * kTile;
      const int size = running_sums(tile, sums);
      const double factor = scale.factor(records_[tile].top_rank);
      const uint64_t start = start_of(tile);
      for (int i = 0; i < size; ++i) sums[i] = start + rescale(sums[i], factor);
    });
  }

 private:
  RowSummary read_tiles(const Context& context, const Settings& settings) {
    for_each_tile(context, call_.classes, [&](int64_t tile) { records_[tile] = summarize(tile); });
    row_ = {};
    for (int64_t t = 0; t < tiles_; ++t) row_.top_rank = max(row_.top_rank, records_[t].top_rank);
    row_.fault = settings.fault<Scale>(row_.top_rank);
    if (row_.fault != Fault::kNone) return row_;
    if (call_.classes > kUnshiftedClasses) {
      const RowScale<Scale> unshifted(row_, temperature_);
      uint64_t coarse = 0;
      for (int64_t t = 0; t < tiles_; ++t) coarse += coarse_mass(unshifted.mass(records_[t]));
      row_.shift = shift_for(coarse);
    }
    const RowScale<Scale> scale(row_, temperature_);
    for (int64_t t = 0; t < tiles_; ++t) records_[t].mass = row_.total += scale.mass(records_[t]);
    return row_;
  }

  int64_t find_in_tiles(uint64_t point) const {
    const int64_t index = partition_point(int64_t{0}, tiles_ - 1,
                                          [&](int64_t t) { return records_[t].mass <= point; });
    const Tile tile(values_, call_.classes, index);
    const Real floor = floor_;
    const Scale scale(Scale::value(records_[index].top_rank), temperature_);
    const double factor = RowScale<Scale>(row_, temperature_).factor(records_[index].top_rank);
    const uint64_t offset = point - start_of(index);
    // A stretch's total vectorises and running sums do not, so only the point's stretch gets those.
    constexpr int kStretch = 32;
    uint64_t masses[kStretch], before = 0;
    for (int first = 0;; first += kStretch) {
      const int size = min(kStretch, tile.size - first);
      uint64_t end = before;
      for (int i = 0; i < size; ++i)
        end += masses[i] = mass_of(scale, tile.values[first + i], floor);
      if (first + size == tile.size || !ends_by(end, factor, offset)) {
        int passed = 0;
        for (int i = 0; i < size - 1; ++i) passed += ends_by(before += masses[i], factor, offset);
        return index * kTile + first + passed;
      }
      before = end;
    }
  }

  // A lone tile is on the row's scale already, so its sums are the class ends.
  JAXFIX_INLINE RowSummary read_only_tile(const Settings& settings) {
    row_.top_rank = records_[0].top_rank =
        Tile(values_, call_.classes, 0).template top_rank<Scale>();
    row_.fault = settings.fault<Scale>(row_.top_rank);
    row_.total = only_ends_[running_sums(0, only_ends_) - 1];
    return row_;
  }

  JAXFIX_INLINE uint64_t mass_of(const Scale& scale, T x, Real floor) const {
    return to_mass(scale.relative(above_floor<Scale>(widen(x), floor)));
  }

  TileRecord summarize(int64_t index) const {
    const Tile tile(values_, call_.classes, index);
    const Real floor = floor_;
    const uint64_t top_rank = tile.template top_rank<Scale>();
    if (kLog && Scale::value(top_rank) < floor) return {0, Scale::rank(Scale::kAbsent)};
    const Scale scale(Scale::value(top_rank), temperature_);
    uint64_t mass = 0;
    for (int i = 0; i < tile.size; ++i) mass += mass_of(scale, tile.values[i], floor);
    return {mass, top_rank};
  }

  // Returns the tile's size.
  JAXFIX_INLINE int running_sums(int64_t index, uint64_t* __restrict sums) const {
    const Tile tile(values_, call_.classes, index);
    const Real floor = floor_;
    const Scale scale(Scale::value(records_[index].top_rank), temperature_);
    for (int i = 0; i < tile.size; ++i) sums[i] = mass_of(scale, tile.values[i], floor);
    uint64_t sum = 0;
    for (int i = 0; i < tile.size; ++i) sums[i] = sum += sums[i];
    return tile.size;
  }

  uint64_t start_of(int64_t tile) const { return tile > 0 ? records_[tile - 1].mass : 0; }

  const SampleCall& call_;
  const int64_t tiles_;
  const std::unique_ptr<TileRecord[]> records_;
  const T* values_ = nullptr;
  float temperature_ = 1;
  Real floor_ = Scale::kAbsent;
  RowSummary row_ = {};
  uint64_t only_ends_[kTile];
};

}  // namespace jaxfix::cpu
