// The top-k by score of core/sampling/exponential_scores.h, for one row.
#pragma once

#include <mutex>

#include "core/ops/multinomial_distinct.h"
#include "cpu/distinct/bucket_sort.h"
#include "cpu/distinct/top_k.h"
#include "cpu/platform/random.h"
#include "cpu/platform/scratch.h"
#include "cpu/rows/tiles.h"

namespace jaxfix::cpu {

// In any order. The winners are among them.
struct ScoredClasses {
  ScoredClass* data;
  int64_t count;
};

// The classes with the least scores, in order.
struct Winners {
  const ScoredClass* data;
  int64_t count;
};

template <class Scale, class T>
void score_tile(const ExponentialScorer<Scale>& scorer, const Stream& stream, const Tile<T>& tile,
                uint32_t first, TopK& top_k) {
  uint32_t highs[kTile], lows[kTile];
  bool has_lows = false;
  float lower_bounds[kTile];
  fill_words(stream, Purpose::kScoreHigh, first / 4, 0, tile.size, highs);
  for (int i = 0; i < tile.size; ++i) {
    const auto x = widen(tile.values[i]);
    lower_bounds[i] =
        scorer.has_score(x) ? log2_score_below(scorer, x, highs[i]) : kInfinity<float>;
  }
  // In growing parts, so that the first can set a cutoff for the rest.
  for (int begin = 0, end; begin < tile.size; begin = end) {
    const float cutoff = top_k.cutoff();
    end = std::min<int64_t>(tile.size, begin + std::max<int64_t>(2 * top_k.size(), first + begin));
    int hopeful = 0;
    for (int i = begin; i < end; ++i) hopeful += lower_bounds[i] < cutoff;
    uint32_t places[kTile];
    for (int i = begin, count = 0; count < hopeful; ++i) {
      places[count] = i;
      count += lower_bounds[i] < cutoff;
    }
    if (!has_lows && hopeful > tile.size / kClassesPerSingleWord) {
      fill_words(stream, Purpose::kScoreLow, first / 4, 0, tile.size, lows);
      has_lows = true;
    }
    // Gathered first, so that the scores vectorise.
    uint32_t own_lows[kTile], own_highs[kTile];
    Wide<T> values[kTile];
    for (int count = 0; count < hopeful; ++count) {
      const uint32_t i = places[count];
      own_lows[count] = has_lows ? lows[i] : score_word(stream, Purpose::kScoreLow, first + i);
      own_highs[count] = highs[i];
      values[count] = widen(tile.values[i]);
    }
    uint64_t scores[kTile];
    for (int i = 0; i < hopeful; ++i)
      scores[i] = scorer.score(own_lows[i], own_highs[i], values[i]);
    ScoredClass found[kTile];
    for (int i = 0; i < hopeful; ++i) found[i] = {scores[i], first + places[i]};
    top_k.add(found, hopeful);
  }
}

template <class Scale, class T>
void score_tiles(const ExponentialScorer<Scale>& scorer, const Stream& stream, Row<T> row,
                 int64_t begin, int64_t end, TopK& top_k) {
  for (int64_t tile = begin; tile < end; ++tile) {
    score_tile(scorer, stream, row.tile(tile), tile * kTile, top_k);
  }
}

template <class Scale, class T>
ScoredClasses score_row(const Context& context, const ExponentialScorer<Scale>& scorer,
                        const Stream& stream, Row<T> row, TopK& top_k) {
  top_k.reset();
  std::mutex mutex;
  const int64_t tiles = row.tiles();
  // One range to a thread, as each starts with no cutoff.
  parallel_for(context, tiles, ceil_div(tiles, context.threads), [&](int64_t begin, int64_t end) {
    if (end - begin == tiles) return score_tiles(scorer, stream, row, begin, end, top_k);
    TopK own(top_k.size(), (end - begin) * kTile);
    score_tiles(scorer, stream, row, begin, end, own);
    const std::lock_guard lock(mutex);
    top_k.add(own.data(), own.count());
  });
  return {top_k.data(), top_k.count()};
}

inline Winners sort_winners(const Context& context, ScoredClasses scored, int64_t draws,
                            Scratch<ScoredClass>& spare) {
  const int64_t wanted = std::min(scored.count, draws);
  sort_least(context, scored.data, spare.reserve(scored.count), scored.count, wanted);
  return {scored.data, wanted};
}

// Writes the winners, and then any classes that trail. Returns how many draws that makes.
template <class Scale, class T>
int64_t write_order(const DistinctCall& call, int64_t distribution,
                    const ExponentialScorer<Scale>& scorer, Row<T> row, Winners winners) {
  const int64_t start = distribution * call.draws;
  int64_t drawn = 0;
  for (; drawn < winners.count; ++drawn) call.out.store(start + drawn, winners.data[drawn].index);
  for (int64_t i = 0; Scale::kLog && i < row.classes && drawn < call.draws; ++i) {
    if (scorer.trails(widen(row.values[i]))) call.out.store(start + drawn++, i);
  }
  return drawn;
}

// Writes the row's fault, and -1 for the draws that it lacks.
inline void close_row(const DistinctCall& call, int64_t distribution, Fault of_values,
                      int64_t drawn) {
  call.faults[distribution] = distinct_fault(of_values, drawn == call.draws);
  for (; drawn < call.draws; ++drawn) call.out.store(distribution * call.draws + drawn, -1);
}

}  // namespace jaxfix::cpu
