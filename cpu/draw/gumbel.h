// The race of core/sampling/gumbel.h. A tile's top and its least noise nearly always show that all
// of its classes have lost, so most tiles are never read.
#pragma once

#include <atomic>

#include "core/sampling/gumbel.h"
#include "cpu/platform/random.h"
#include "cpu/rows/cut_row.h"

namespace jaxfix::cpu {

// For a row with no fault.
template <class T>
class GumbelDraw {
 public:
  using Real = Wide<T>;
  using Race = GumbelRace<Real>;

  GumbelDraw(const CutRow<T>& row, TileTops tops, float temperature)
      : row_(row),
        tops_(tops),
        race_(LogitScale<Real>::value(tops.top_rank), temperature),
        favourite_(std::find(tops.ranks, tops.ranks + row.tiles(), tops.top_rank) - tops.ranks) {}

  int64_t winner(const Context& context, const Stream& stream) const {
    std::atomic<uint64_t> best{run_tile(stream, favourite_, {}).bits};
    for_each_tile(context, row_.classes, [&](int64_t tile) {
      if (tile == favourite_) return;
      uint64_t seen = best.load(std::memory_order_relaxed);
      const uint64_t own = run_tile(stream, tile, {seen}).bits;
      while (own < seen && !best.compare_exchange_weak(seen, own)) continue;
    });
    return Finish{best}.index();
  }

 private:
  // The earliest of `best` and the tile's classes.
  Finish run_tile(const Stream& stream, int64_t index, Finish best) const {
    const Real top = LogitScale<Real>::value(tops_.ranks[index]), floor = row_.floor_in(index);
    const float most = race_.weight(top);
    if (top < floor || !Race::runs(most)) return best;

    const Tile<T> tile = row_.tile(index);
    uint32_t words[kTile / 2];
    uint16_t coarse[kTile];  // Low half first, as every supported CPU is little-endian.
    fill_words(stream, Purpose::kGumbelHigh, index * (kTile / kCoarseNoisePerBlock), 0,
               ceil_div(tile.size, 2), words);
    memcpy(coarse, words, tile.size * sizeof(*coarse));
    uint16_t least = UINT16_MAX;
    for (int i = 0; i < tile.size; ++i) least = min(least, coarse[i]);
    if (!Race::may_win(least, most, best.reach())) return best;

    float weights[kTile];
    for (int i = 0; i < tile.size; ++i)
      weights[i] = race_.weight(above_floor<LogitScale<Real>>(widen(tile.values[i]), floor));
    for (int i = 0; i < tile.size; ++i) {
      if (JAXFIX_RARELY(Race::may_win(coarse[i], weights[i], best.reach()))) {
        const Finish own = Race::finish(stream, index * kTile + i, coarse[i], weights[i]);
        best.bits = min(best.bits, own.bits);
      }
    }
    return best;
  }

  CutRow<T> row_;
  TileTops tops_;
  Race race_;
  int64_t favourite_;  // The tile of the row's top. It runs first, to set a time that few can beat.
};

}  // namespace jaxfix::cpu
