// A few draws from each of many rows that fit in a tile. A row alone is one long chain of steps,
// which leaves a core idle, so a batch of rows takes each step together.
#pragma once

#include "cpu/draw/lookups.h"
#include "cpu/rows/tiles.h"

namespace jaxfix::cpu {

// A point's class is the number of ends that it has reached.
inline void draw_by_counting(const Context& context, const SampleCall& call, int64_t distribution,
                             const Settings& settings, const uint64_t* ends) {
  const int classes = call.classes;
  look_up_draws(context, call, distribution, settings, ends[classes - 1],
                EachPoint{[=](uint64_t point) {
                  int64_t index = 0;
                  for (int i = 0; i < classes; ++i) index += int64_t(ends[i]) <= int64_t(point);
                  return index;
                }});
}

// A single tile is on its row's scale already, so its running sums are the classes' ends.
template <class T, bool kLog>
class ShortRows {
  using Scale = ScaleFor<T, kLog>;

 public:
  static int stride_of(int64_t classes) { return round_up(classes, kEndWindow); }
  static int most_rows(int64_t classes) {
    return std::min(kBatchEnds / stride_of(classes), kBatchRows);
  }

  // Weighs distributions `first` to `first + count - 1`.
  JAXFIX_INLINE ShortRows(const SampleCall& call, int64_t first, int count)
      : call_(call),
        first_(first),
        count_(count),
        classes_(call.classes),
        stride_(stride_of(classes_)) {
    for (int r = 0; r < count; ++r)
      tops_[r] = ordered_top_of<Scale>(row_of<T>(call, first + r).values, classes_);
    for (int r = 0; r < count; ++r) {
      const TileScale<Scale> scale(tops_[r], settings_of(r).temperature);
      const T* values = row_of<T>(call, first + r).values;
      uint64_t* __restrict masses = ends_ + r * stride_;
      for (int i = 0; i < classes_; ++i) masses[i] = to_mass(scale.relative(widen(values[i])));
    }
    for (int r = 0; r < count; ++r) {
      uint64_t* sums = ends_ + r * stride_;
      uint64_t total = 0;
#pragma GCC unroll 4
      for (int i = 0; i < classes_; ++i) sums[i] = total += sums[i];
    }
  }

  // For a call of one independent lookup. The rows' binary searches advance together.
  template <class Words>
  JAXFIX_INLINE void draw_once(Words& words) const {
    uint64_t points[kBatchRows];
    const uint64_t* found[kBatchRows];
    for (int r = 0; r < count_; ++r) {
      found[r] = ends_of(r);
      points[r] = multiply_high(settings_of(r).word(words.at(first_ + r)), found[r][classes_ - 1]);
    }
    for (int left = classes_, half; (half = left / 2) > 0; left -= half) {
#pragma GCC unroll 4
      for (int r = 0; r < count_; ++r) found[r] += half & -int64_t{found[r][half - 1] <= points[r]};
    }
    for (int r = 0; r < count_; ++r) {
      const Settings settings = settings_of(r);
      const RowSummary row = summary_of(r, settings);
      const int64_t index = row.fault == Fault::kNone ? found[r] - ends_of(r) : -1;
      store_draw<T>(call_, first_ + r, first_ + r, 0, index, row, settings);
    }
  }

  JAXFIX_INLINE void draw_several(const Context& context) const {
    for (int r = 0; r < count_; ++r) {
      const Settings settings = settings_of(r);
      const RowSummary row = summary_of(r, settings);
      if (row.fault == Fault::kNone) {
        draw_by_counting(context, call_, first_ + r, settings, ends_of(r));
      } else {
        fail_draws(call_, first_ + r, row.fault);
      }
      write_logprobs<T>(call_, first_ + r, row, settings);
    }
  }

 private:
  JAXFIX_INLINE Settings settings_of(int r) const {
    return kLog ? Settings(call_, first_ + r) : Settings();
  }

  const uint64_t* ends_of(int r) const { return ends_ + r * stride_; }

  JAXFIX_INLINE RowSummary summary_of(int r, const Settings& settings) const {
    return {tops_[r], ends_of(r)[classes_ - 1], 0, settings.fault<Scale>(tops_[r])};
  }

  const SampleCall& call_;
  const int64_t first_;
  const int count_, classes_, stride_;
  uint64_t tops_[kBatchRows];
  alignas(64) uint64_t ends_[kBatchEnds];
};

template <class T, bool kLog>
void draw_from_short_rows(const Context& context, const SampleCall& call, int64_t begin,
                          int64_t end) {
  const int batch = ShortRows<T, kLog>::most_rows(call.classes);
  const bool once = call.lookups() == 1 && call.method == Method::kIndependent;
  FirstWords words(call.keys, Purpose::kDraw, end, [](int64_t row) { return row; });
  for (int64_t first = begin; first < end; first += batch) {
    const ShortRows<T, kLog> rows(call, first, std::min<int64_t>(end - first, batch));
    once ? rows.draw_once(words) : rows.draw_several(context);
  }
}

}  // namespace jaxfix::cpu
