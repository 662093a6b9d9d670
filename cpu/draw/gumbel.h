// The Gumbel-max draw of core/sampling/gumbel.h. A tile's top and its least noise nearly always
// show that all of its classes have lost, so most tiles are never read.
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
  using Scorer = GumbelScorer<Real>;

  GumbelDraw(const CutRow<T>& row, TileTops tops, float temperature)
      : row_(row),
        tops_(tops),
        scorer_(LogitScale<Real>::value(tops.ordered_top), temperature),
        top_tile_(std::find(tops.ordered_tops, tops.ordered_tops + row.tiles(), tops.ordered_top) -
                  tops.ordered_tops) {}

  int64_t winner(const Context& context, const Stream& stream) const {
    std::atomic<uint64_t> best{best_with_tile(stream, top_tile_, {}).bits};
    for_each_tile(context, row_.classes, [&](int64_t tile) {
      if (tile == top_tile_) return;
      uint64_t seen = best.load(std::memory_order_relaxed);
      const uint64_t own = best_with_tile(stream, tile, {seen}).bits;
      while (own < seen && !best.compare_exchange_weak(seen, own)) continue;
    });
    return GumbelScore{best}.index();
  }

 private:
  // The least of `best` and the tile's scores.
  GumbelScore best_with_tile(const Stream& stream, int64_t index, GumbelScore best) const {
    const Real top = LogitScale<Real>::value(tops_.ordered_tops[index]),
               floor = row_.floor_in(index);
    const float most = scorer_.weight(top);
    if (top < floor || !Scorer::has_score(most)) return best;

    const Tile<T> tile = row_.tile(index);
    uint32_t words[kTile / 2];
    uint16_t coarse[kTile];  // Low half first, as every supported CPU is little-endian.
    fill_words(stream, Purpose::kGumbelHigh, index * (kTile / kCoarseNoisePerBlock), 0,
               ceil_div(tile.size, 2), words);
    memcpy(coarse, words, tile.size * sizeof(*coarse));
    uint16_t least = UINT16_MAX;
    for (int i = 0; i < tile.size; ++i) least = min(least, coarse[i]);
    if (!Scorer::may_win(least, most, best.reach())) return best;

    float weights[kTile];
    for (int i = 0; i < tile.size; ++i)
      weights[i] = scorer_.weight(above_floor<LogitScale<Real>>(widen(tile.values[i]), floor));
    for (int i = 0; i < tile.size; ++i) {
      if (JAXFIX_RARELY(Scorer::may_win(coarse[i], weights[i], best.reach()))) {
        const GumbelScore own = Scorer::score(stream, index * kTile + i, coarse[i], weights[i]);
        best.bits = min(best.bits, own.bits);
      }
    }
    return best;
  }

  CutRow<T> row_;
  TileTops tops_;
  Scorer scorer_;
  int64_t top_tile_;  // It is scored first, as few classes can beat the row's top.
};

}  // namespace jaxfix::cpu
