// Races of a few classes. Such a row cannot fill a SIMD register, so the lanes run across rows.
#pragma once

#include "core/race.h"
#include "cpu/random.h"
#include "cpu/tiles.h"

namespace jaxfix {

// Every class gets an exact score here, and every draw a pass, which pays up to about these sizes.
inline constexpr int kShortRace = 12 * std::min(kWordLanes, 8);

inline bool has_short_races(const RaceCall& call) {
  return call.classes <= kShortRace && call.classes * call.draws <= 2048 &&
         2 * call.rows >= kWordLanes;
}

template <class T, bool kLog>
class ShortRaces {
  using Scale = ScaleFor<T, kLog>;
  using Real = Wide<T>;

 public:
  explicit ShortRaces(const RaceCall& call)
      : call_(call), classes_(static_cast<int>(call.classes)) {}

  void run(int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kWordLanes) {
      const auto row_at = [=](int lane) { return std::min(first + lane, end - 1); };
      for (int lane = 0; lane < kWordLanes; ++lane) read(lane, call_.weights_of<T>(row_at(lane)));
      score(streams_of(call_.keys, row_at));
      finish();
      for (int lane = 0; lane < kWordLanes && first + lane < end; ++lane) store(lane, first + lane);
    }
  }

 private:
  using Score = int64_t;  // With the top bit flipped, as AVX2 compares only signed numbers.
  static constexpr Score kAbsent = INT64_MAX, kTrailing = kAbsent - 1;  // After any runner.

  // A bad row races as one of no mass.
  void read(int lane, const T* row) {
    const Bits<Real> top = Tile(row, classes_, 0).template top_rank<Scale>();
    faults_[lane] = fault_of<Scale>(top);
    const bool valid = faults_[lane] == Fault::kNone;
    tops_[lane] = valid ? top : Scale::rank(1);
    for (int i = 0; i < classes_; ++i) values_[i][lane] = valid ? widen(row[i]) : Scale::kAbsent;
  }

  void score(const StreamOf<WordLanes>& streams) {
    for (int first = 0; first < classes_; first += 4) {
      uint32_t highs[4][kWordLanes], lows[4][kWordLanes];
      const WordLanes index = splat<WordLanes>(first / 4);
      const Words<WordLanes> high = streams.block(Purpose::kRaceHigh, index, WordLanes{});
      const Words<WordLanes> low = streams.block(Purpose::kRaceLow, index, WordLanes{});
      memcpy(highs, &high, sizeof(highs));
      memcpy(lows, &low, sizeof(lows));
      for (int i = first; i < min(first + 4, classes_); ++i) {
        for (int lane = 0; lane < kWordLanes; ++lane) {
          const Race<Scale> race(tops_[lane]);
          const Real x = values_[i][lane];
          const uint64_t score =
              race.score(lows[i % 4][lane], highs[i % 4][lane], race.runs(x) ? x : race.top());
          scores_[i][lane] = race.runs(x)     ? Score(score ^ kSignBit<double>)
                             : race.trails(x) ? kTrailing
                                              : kAbsent;
        }
      }
    }
  }

  // Takes each lane's earliest finisher out of the race, draw by draw.
  void finish() {
    for (int draw = 0; draw < call_.draws; ++draw) {
      Score least[kWordLanes], winners[kWordLanes];
      std::fill_n(least, kWordLanes, kAbsent);
      std::fill_n(winners, kWordLanes, -1);
      for (int i = 0; i < classes_; ++i) {
        for (int lane = 0; lane < kWordLanes; ++lane) {
          winners[lane] = scores_[i][lane] < least[lane] ? i : winners[lane];
          least[lane] = min(scores_[i][lane], least[lane]);
        }
      }
      for (int lane = 0; lane < kWordLanes; ++lane) {
        order_[lane][draw] = static_cast<int>(winners[lane]);
        if (winners[lane] >= 0) scores_[winners[lane]][lane] = kAbsent;
      }
    }
  }

  void store(int lane, int64_t row) const {
    for (int i = 0; i < call_.draws; ++i) call_.out.store(row * call_.draws + i, order_[lane][i]);
    call_.faults[row] = race_fault(faults_[lane], order_[lane][call_.draws - 1] >= 0);
  }

  const RaceCall& call_;
  const int classes_;
  Fault faults_[kWordLanes];
  Bits<Real> tops_[kWordLanes];
  Real values_[kShortRace][kWordLanes];
  Score scores_[kShortRace][kWordLanes];
  int order_[kWordLanes][kShortRace];
};

}  // namespace jaxfix
