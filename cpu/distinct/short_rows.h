// Draws without replacement from short rows. One is too short to repay a cutoff and a sort, so each
// lane takes a row.
#pragma once

#include "core/ops/multinomial_distinct.h"
#include "cpu/distinct/tuning.h"
#include "cpu/platform/random.h"
#include "cpu/rows/tiles.h"

namespace jaxfix::cpu {

// Holds up to 200 kB, so it belongs on the heap.
template <class T, bool kLog>
class ShortDistinctRows {
  using Scale = ScaleFor<T, kLog>;
  using Real = Wide<T>;

 public:
  explicit ShortDistinctRows(const DistinctCall& call)
      : call_(call), classes_(static_cast<int>(call.classes)) {}

  void draw_rows(int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kWordLanes) {
      const auto row_at = [=](int lane) { return std::min(first + lane, end - 1); };
      for (int lane = 0; lane < kWordLanes; ++lane) read(lane, call_.view<T>(row_at(lane)).stored);
      score(streams_of(call_.keys, row_at));
      select();
      for (int lane = 0; lane < kWordLanes && first + lane < end; ++lane) store(lane, first + lane);
    }
  }

 private:
  using Score = int64_t;  // With the top bit flipped, as AVX2 compares only signed numbers.
  static constexpr Score kAbsent = INT64_MAX, kTrailing = kAbsent - 1;  // After any true score.

  // A bad row is treated as one of no mass.
  void read(int lane, const T* row) {
    const Bits<Real> top = ordered_top_of<Scale>(row, classes_);
    faults_[lane] = fault_of<Scale>(top);
    const bool valid = faults_[lane] == Fault::kNone;
    tops_[lane] = valid ? top : Scale::ordered_bits(1);
    for (int i = 0; i < classes_; ++i) values_[i][lane] = valid ? widen(row[i]) : Scale::kAbsent;
  }

  void score(const StreamOf<WordLanes>& streams) {
    for (int first = 0; first < classes_; first += 4) {
      uint32_t highs[4][kWordLanes], lows[4][kWordLanes];
      const WordLanes index = splat<WordLanes>(first / 4);
      const Words<WordLanes> high = streams.block(Purpose::kScoreHigh, index, WordLanes{});
      const Words<WordLanes> low = streams.block(Purpose::kScoreLow, index, WordLanes{});
      memcpy(highs, &high, sizeof(highs));
      memcpy(lows, &low, sizeof(lows));
      for (int i = first; i < min(first + 4, classes_); ++i) {
        for (int lane = 0; lane < kWordLanes; ++lane) {
          const ExponentialScorer<Scale> scorer(tops_[lane]);
          const Real x = values_[i][lane];
          const uint64_t score = scorer.score(lows[i % 4][lane], highs[i % 4][lane],
                                              scorer.has_score(x) ? x : scorer.top());
          scores_[i][lane] = scorer.has_score(x) ? Score(score ^ kSignBit<double>)
                             : scorer.trails(x)  ? kTrailing
                                                 : kAbsent;
        }
      }
    }
  }

  // Takes out each lane's least score, draw by draw.
  void select() {
    using Scores = Native<Score>;
    constexpr int kWidth = kLaneCount<Scores>, kRegisters = kWordLanes / kWidth;
    for (int draw = 0; draw < call_.draws; ++draw) {
      Scores least[kRegisters], winners[kRegisters];
      std::fill_n(least, kRegisters, splat<Scores>(kAbsent));
      std::fill_n(winners, kRegisters, splat<Scores>(-1));
      for (int i = 0; i < classes_; ++i) {
        JAXFIX_UNROLL
        for (int part = 0; part < kRegisters; ++part) {
          Scores scores;
          memcpy(&scores, scores_[i] + part * kWidth, sizeof(scores));
          winners[part] = scores < least[part] ? splat<Scores>(i) : winners[part];
          least[part] = min(scores, least[part]);
        }
      }
      Score winner_of[kWordLanes];
      memcpy(winner_of, winners, sizeof(winner_of));
      for (int lane = 0; lane < kWordLanes; ++lane) {
        order_[lane][draw] = static_cast<int>(winner_of[lane]);
        if (winner_of[lane] >= 0) scores_[winner_of[lane]][lane] = kAbsent;
      }
    }
  }

  void store(int lane, int64_t row) const {
    for (int i = 0; i < call_.draws; ++i) call_.out.store(row * call_.draws + i, order_[lane][i]);
    call_.faults[row] = distinct_fault(faults_[lane], order_[lane][call_.draws - 1] >= 0);
  }

  const DistinctCall& call_;
  const int classes_;
  Fault faults_[kWordLanes];
  Bits<Real> tops_[kWordLanes];
  Real values_[kShortDistinctClasses][kWordLanes];
  alignas(64) Score scores_[kShortDistinctClasses][kWordLanes];
  int order_[kWordLanes][kShortDistinctDraws];
};

}  // namespace jaxfix::cpu
