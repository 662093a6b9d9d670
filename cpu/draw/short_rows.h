// A few draws from each of many rows that fit in a tile. A row alone is one long chain of steps,
// which leaves a core idle, so each lane takes a row.
//
// Running sums in floating point place nearly every draw. One that falls within their error of a
// class's end is made again from the integer masses, so the draws are those of every other route.
#pragma once

#include "cpu/draw/lookups.h"
#include "cpu/draw/tile_search.h"

namespace jaxfix::cpu {

// This holds up to 64 kB, so it belongs on the heap.
template <class T, bool kLog>
class ShortRows {
  using Scale = ScaleFor<T, kLog>;
  using Real = Wide<T>;
  static constexpr int kLanes = kBatchRows, kWordGroups = kLanes / kWordLanes;
  static constexpr int32_t kUnsure = -2;  // Beside classes, and -1 for a bad row.

 public:
  ShortRows(const Context& context, const SampleCall& call)
      : context_(context), call_(call), classes_(static_cast<int>(call.classes)) {
    std::fill_n(temperatures_, kLanes, Settings(call, 0).temperature);
  }

  void draw_rows(int64_t begin, int64_t end) {
    for (first_ = begin; first_ < end; first_ += kLanes) {
      count_ = static_cast<int>(std::min<int64_t>(end - first_, kLanes));
      read();
      find_tops();
      if constexpr (kLog) exponentiate();
      uint64_t totals[kLanes] = {};
      if (call_.logprobs)
        for_each_value([&](int lane, Real x) { totals[lane] += to_mass(static_cast<float>(x)); });
      add_up();
      for (int64_t sharer = 0; sharer < call_.sharers; ++sharer) draw(sharer);
      for (int lane = 0; call_.logprobs && lane < count_; ++lane) {
        const RowSummary row{tops_[lane], totals[lane], 0, faults_[lane]};
        write_logprobs<T>(call_, first_ + lane, row, settings(lane));
      }
    }
  }

 private:
  // Unrolled, such a loop would not become one vector.
  template <class Body>
  JAXFIX_INLINE static void for_each_lane(Body body) {
#pragma GCC unroll 1
    for (int lane = 0; lane < kLanes; ++lane) body(lane);
  }

  template <class Body>
  JAXFIX_INLINE void for_each_value(Body body) {
    for (int i = 0, classes = classes_; i < classes; ++i)
      for_each_lane([&](int lane) { body(lane, values_[i][lane]); });
  }

  // Spare lanes repeat the last row.
  int64_t distribution(int lane) const { return first_ + min(lane, count_ - 1); }

  // Only a temperature applies to these rows.
  JAXFIX_INLINE Settings settings(int lane) const {
    Settings settings;
    if constexpr (kLog) settings.temperature = temperatures_[lane];
    return settings;
  }

  void read() {
    const T* rows[kLanes];
    for (int lane = 0; lane < kLanes; ++lane)
      rows[lane] = row_of<T>(call_, distribution(lane)).values;
    for (int lane = 0; kLog && !call_.temperature.rows.is_constant() && lane < kLanes; ++lane)
      temperatures_[lane] = Settings(call_, distribution(lane)).temperature;
    if (classes_ < kLanes) {
      for (int i = 0; i < classes_; ++i) {
        for (int lane = 0; lane < kLanes; ++lane) values_[i][lane] = widen(rows[lane][i]);
      }
      return;
    }
    // Compilers transpose a square by shuffles. The last overlaps the one before.
    for (int done = 0; done < classes_; done += kLanes) {
      const int first = min(done, classes_ - kLanes);
      alignas(64) Real square[kLanes * kLanes];
      for (int lane = 0; lane < kLanes; ++lane)
        for_each_lane([&](int i) { square[lane * kLanes + i] = widen(rows[lane][first + i]); });
      for_each_lane([&](int lane) {
        JAXFIX_UNROLL
        for (int i = 0; i < kLanes; ++i) values_[first + i][lane] = square[lane * kLanes + i];
      });
    }
  }

  void find_tops() {
    Bits<Real> tops[kLanes] = {};
    for_each_value([&](int lane, Real x) { tops[lane] = max(tops[lane], Scale::ordered_bits(x)); });
    uint32_t any_bad = 0;
    for_each_lane([&](int lane) {
      tops_[lane] = tops[lane];
      const Real top = Scale::value(tops[lane]);
      const bool has_mass = top > Scale::kAbsent, is_finite = top <= kLargest<Real>;
      bad_[lane] = !(has_mass & is_finite & (settings(lane).temperature >= 0));
      any_bad |= bad_[lane];
    });
    std::fill_n(faults_, kLanes, Fault::kNone);
    for (int lane = 0; JAXFIX_RARELY(any_bad) && lane < kLanes; ++lane)
      faults_[lane] = settings(lane).template fault<Scale>(tops_[lane]);
  }

  // A Scale fits its slope to its top by a branch that does not vectorise. So that is done first,
  // and the result passes for a slope of temperature 1, which needs no fitting.
  void exponentiate() {
    Real tops[kLanes], prescales[kLanes], slopes[kLanes];
    for_each_lane([&](int lane) {
      tops[lane] = Scale::value(tops_[lane]);
      prescales[lane] = Slope<Real>(temperatures_[lane]).under(tops[lane]).prescale;
    });
    for_each_lane(
        [&](int lane) { slopes[lane] = Slope<Real>(temperatures_[lane], prescales[lane]).value; });
    for_each_value([&](int lane, Real& x) {
      Slope<Real> slope(1, prescales[lane]);
      slope.value = slopes[lane];
      x = Scale(tops[lane], slope).relative(x);
    });
  }

  void add_up() {
    Real sums[kLanes] = {};
    const T* stored = row_of<T>(call_, first_).values;
    for (int i = 0, classes = classes_; i < classes; ++i) {
      prefetch_past(stored, (classes + i) * kLanes, kLanes);
      for_each_lane([&](int lane) { values_[i][lane] = sums[lane] += values_[i][lane]; });
    }
  }

  void draw(int64_t sharer) {
    int64_t rows[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) rows[lane] = distribution(lane);
    for (int lane = 0; call_.sharers > 1 && lane < kLanes; ++lane)
      rows[lane] = call_.row(rows[lane], sharer);
    StreamOf<WordLanes> streams[kWordGroups];
    for (int group = 0; group < kWordGroups; ++group)
      streams[group] = streams_of(call_.keys, [&](int i) { return rows[group * kWordLanes + i]; });
    const Indices out = call_.out;
    const int64_t draws = call_.draws;
    uint32_t words[4][kLanes];
    for (int64_t draw = 0; draw < draws; ++draw) {
      const int64_t index = word_index(call_.method, draw);
      if (index == draw && index % 2 == 0) fill_block(streams, index / 2, words);
      const uint32_t *lows = words[index % 2 * 2], *highs = words[index % 2 * 2 + 1];
      int32_t found[kLanes];
      if (JAXFIX_RARELY(!estimate(draw, highs, found))) {
        for (int lane = 0; lane < count_; ++lane) {
          if (found[lane] == kUnsure)
            found[lane] = look_up(lane, draw, join_words(lows[lane], highs[lane]));
        }
      }
      for (int lane = 0, count = count_; lane < count; ++lane)
        out.store(rows[lane] * draws + draw, found[lane]);
    }
    Fault* faults = call_.faults;
    for (int lane = 0; lane < kLanes; ++lane) faults[rows[lane]] = faults_[lane];
  }

  JAXFIX_INLINE static void fill_block(const StreamOf<WordLanes>* streams, uint64_t index,
                                       uint32_t (*words)[kLanes]) {
    const WordLanes low = splat<WordLanes>(static_cast<uint32_t>(index)),
                    high = splat<WordLanes>(static_cast<uint32_t>(index >> 32));
    for (int group = 0; group < kWordGroups; ++group) {
      const Words<WordLanes> block = streams[group].block(Purpose::kDraw, low, high);
      for (int i = 0; i < 4; ++i)
        memcpy(words[i] + group * kWordLanes, &block.word[i], sizeof(WordLanes));
    }
  }

  // Finds each lane's class from the high half of its word. Returns whether all are sure.
  JAXFIX_INLINE bool estimate(int64_t draw, const uint32_t* highs, int32_t* found) {
    // In units of 2^-24 of the total, each of two sums errs by less than its terms' count. The
    // masses, the point's fraction and its product err by less than 16 together. A total that
    // overflows leaves the row unsure.
    const Real error = (2 * classes_ + 16) * Real{0x1p-24};
    const bool stratified = call_.method != Method::kIndependent;
    const Real stratum = stratified ? draw : 0, width = Real{1} / (stratified ? call_.draws : 1);
    Real lower[kLanes], upper[kLanes];
    for_each_lane([&](int lane) {
      const int32_t bits = settings(lane).greedy() ? 0 : highs[lane] >> 8;
      const Real fraction = (stratum + bits * Real{0x1p-24}) * width;
      const Real total = values_[classes_ - 1][lane];
      lower[lane] = (fraction - error) * total;
      upper[lane] = (fraction + error) * total;
      // A sum below 1/2 is of no mass, which even the lowest word passes.
      if constexpr (kLog) lower[lane] = max(lower[lane], Real{0.5});
    });
    Bits<Real> least[kLanes] = {}, most[kLanes] = {};
    for_each_value([&](int lane, Real sum) {
      least[lane] = sum < lower[lane] ? least[lane] + 1 : least[lane];
      most[lane] = sum <= upper[lane] ? most[lane] + 1 : most[lane];
    });
    int32_t lowest = 0;
    for_each_lane([&](int lane) {
      found[lane] = bad_[lane] ? -1 : least[lane] == most[lane] ? int32_t(least[lane]) : kUnsure;
      lowest = min(lowest, found[lane]);
    });
    return lowest != kUnsure;
  }

  JAXFIX_COLD int32_t look_up(int lane, int64_t draw, uint64_t word) {
    const auto weighed =
        weigh_row<kLog>(context_, row_of<T>(call_, first_ + lane), settings(lane), tile_);
    const Points place(call_.method, call_.draws, weighed.summary.total);
    return class_at(weighed, place(draw, settings(lane).word(word)));
  }

  const Context& context_;
  const SampleCall& call_;
  const int classes_;
  int64_t first_;
  int count_;
  Scratch<uint64_t> tile_;
  Fault faults_[kLanes];
  uint32_t bad_[kLanes];  // Whether there is a fault, in lanes as wide as the others.
  float temperatures_[kLanes];
  Bits<Real> tops_[kLanes];
  alignas(64) Real values_[kTile][kLanes];  // As given, then as weights, then summed.
};

}  // namespace jaxfix::cpu
