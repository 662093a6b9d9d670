// The race of core/sampling/race.h, for one row.
#pragma once

#include <mutex>

#include "core/ops/multinomial_distinct.h"
#include "cpu/distinct/finish_order.h"
#include "cpu/distinct/leaders.h"
#include "cpu/platform/random.h"
#include "cpu/platform/scratch.h"
#include "cpu/rows/tiles.h"

namespace jaxfix::cpu {

// In any order. The winners are among them.
struct Finishers {
  Finisher* data;
  int64_t count;
};

// The earliest finishers, in order.
struct Winners {
  const Finisher* data;
  int64_t count;
};

template <class Scale, class T>
void race_tile(const Race<Scale>& race, const Stream& stream, const Tile<T>& tile, uint32_t first,
               Leaders& leaders) {
  uint32_t highs[kTile], lows[kTile];
  bool has_lows = false;
  float earliest[kTile];
  fill_words(stream, Purpose::kRaceHigh, first / 4, 0, tile.size, highs);
  for (int i = 0; i < tile.size; ++i) {
    const auto x = widen(tile.values[i]);
    earliest[i] = race.runs(x) ? earliest_log2_time(race, x, highs[i]) : kInfinity<float>;
  }
  // In growing parts, so that the first can set a cutoff for the rest.
  for (int begin = 0, end; begin < tile.size; begin = end) {
    const float cutoff = leaders.cutoff();
    end =
        std::min<int64_t>(tile.size, begin + std::max<int64_t>(2 * leaders.size(), first + begin));
    int hopeful = 0;
    for (int i = begin; i < end; ++i) hopeful += earliest[i] < cutoff;
    uint32_t places[kTile];
    for (int i = begin, count = 0; count < hopeful; ++i) {
      places[count] = i;
      count += earliest[i] < cutoff;
    }
    if (!has_lows && hopeful > tile.size / kClassesPerLoneWord) {
      fill_words(stream, Purpose::kRaceLow, first / 4, 0, tile.size, lows);
      has_lows = true;
    }
    // Gathered first, so that the scores vectorise.
    uint32_t own_lows[kTile], own_highs[kTile];
    Wide<T> values[kTile];
    for (int count = 0; count < hopeful; ++count) {
      const uint32_t i = places[count];
      own_lows[count] = has_lows ? lows[i] : race_word(stream, Purpose::kRaceLow, first + i);
      own_highs[count] = highs[i];
      values[count] = widen(tile.values[i]);
    }
    uint64_t scores[kTile];
    for (int i = 0; i < hopeful; ++i) scores[i] = race.score(own_lows[i], own_highs[i], values[i]);
    Finisher found[kTile];
    for (int i = 0; i < hopeful; ++i) found[i] = {scores[i], first + places[i]};
    leaders.add(found, hopeful);
  }
}

template <class Scale, class T>
void race_tiles(const Race<Scale>& race, const Stream& stream, Row<T> row, int64_t begin,
                int64_t end, Leaders& leaders) {
  for (int64_t tile = begin; tile < end; ++tile) {
    race_tile(race, stream, row.tile(tile), tile * kTile, leaders);
  }
}

template <class Scale, class T>
Finishers race_for_leaders(const Context& context, const Race<Scale>& race, const Stream& stream,
                           Row<T> row, Leaders& leaders) {
  leaders.reset();
  std::mutex mutex;
  const int64_t tiles = row.tiles();
  // One range to a thread, as each starts with no cutoff.
  parallel_for(context, tiles, ceil_div(tiles, context.threads), [&](int64_t begin, int64_t end) {
    if (end - begin == tiles) return race_tiles(race, stream, row, begin, end, leaders);
    Leaders own(leaders.size(), (end - begin) * kTile);
    race_tiles(race, stream, row, begin, end, own);
    const std::lock_guard lock(mutex);
    leaders.add(own.data(), own.count());
  });
  return {leaders.data(), leaders.count()};
}

inline Winners sort_winners(const Context& context, Finishers finishers, int64_t draws,
                            Scratch<Finisher>& spare) {
  const int64_t wanted = std::min(finishers.count, draws);
  sort_earliest(context, finishers.data, spare.reserve(finishers.count), finishers.count, wanted);
  return {finishers.data, wanted};
}

// Writes the winners, and then any classes that trail. Returns how many draws that makes.
template <class Scale, class T>
int64_t write_order(const RaceCall& call, int64_t distribution, const Race<Scale>& race, Row<T> row,
                    Winners winners) {
  const int64_t start = distribution * call.draws;
  int64_t drawn = 0;
  for (; drawn < winners.count; ++drawn) call.out.store(start + drawn, winners.data[drawn].index);
  for (int64_t i = 0; Scale::kLog && i < row.classes && drawn < call.draws; ++i) {
    if (race.trails(widen(row.values[i]))) call.out.store(start + drawn++, i);
  }
  return drawn;
}

// Writes the row's fault, and -1 for the draws that it lacks.
inline void close_row(const RaceCall& call, int64_t distribution, Fault of_values, int64_t drawn) {
  call.faults[distribution] = race_fault(of_values, drawn == call.draws);
  for (; drawn < call.draws; ++drawn) call.out.store(distribution * call.draws + drawn, -1);
}

}  // namespace jaxfix::cpu
