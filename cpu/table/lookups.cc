#include "core/table/row.h"
#include "cpu/platform/random.h"
#include "cpu/rows/tiles.h"
#include "cpu/table/stages.h"

namespace jaxfix::cpu {
namespace {

// Calls body(row, first, last) for each row's part of items [begin, end).
template <class Body>
void for_each_row(int64_t length, int64_t begin, int64_t end, Body body) {
  for (int64_t row = begin / length; row * length < end; ++row) {
    body(row, max<int64_t>(begin - row * length, 0), min(end - row * length, length));
  }
}

// For each i below `size`, the first index below `count` that is not before(i, index), or the last.
template <class Before>
JAXFIX_INLINE void search_together(int size, uint32_t count, uint32_t* found, Before before) {
  std::fill_n(found, size, 0);
  for (uint32_t half; (half = count / 2) > 0; count -= half) {
    for (int i = 0; i < size; ++i)
      found[i] += half & (0 - uint32_t{before(i, found[i] + half - 1)});
  }
}

// Copies a run, with absent values past the row's end.
template <class Scale, class T>
JAXFIX_INLINE void load_run(const T* values, int64_t left, Wide<T>* __restrict run) {
  if (JAXFIX_RARELY(left < kRun)) {
    for (int j = 0; j < kRun; ++j) run[j] = j < left ? widen(values[j]) : Scale::kAbsent;
  } else {
    for (int j = 0; j < kRun; ++j) run[j] = widen(values[j]);
  }
}

// A batch of draws takes each step together, so that their cache misses overlap.
template <class T, class Scale>
void draw_from_row(const TableSampleCall& call, const TableRow<Scale> table, int64_t row,
                   int64_t first, int64_t last) {
  constexpr int kBatch = 64;
  const T* values = row_of<T>(call, row).values;
  const Points place = table.points(call);
  WordReader words(call.keys.stream(row), Purpose::kDraw, word_index(call.method, first));
  const bool has_one_word = call.method == Method::kSystematic;
  const uint64_t one_word = has_one_word ? words.next() : 0;
  for (; first < last; first += kBatch) {
    const int size = min<int64_t>(kBatch, last - first);
    uint64_t points[kBatch], ends[kBatch][kRun];
    uint32_t found[kBatch], firsts[kBatch];
    TileUnderPoint tiles[kBatch];
    Wide<T> runs[kBatch][kRun];
    Fault faults[kBatch];
    for (int i = 0; i < size; ++i)
      points[i] = place(first + i, has_one_word ? one_word : words.next());
    search_together(size, table.tiles(), found,
                    [&](int i, uint32_t tile) { return table.tile_ends_by(tile, points[i]); });
    for (int i = 0; i < size; ++i) {
      tiles[i] = table.tile_under(points[i], found[i]);
      for (int run = 0; run < kTileRuns; run += 8) __builtin_prefetch(tiles[i].run_ends + run);
    }
    search_together(size, kTileRuns, found,
                    [&](int i, uint32_t run) { return tiles[i].passes(tiles[i].run_ends[run]); });
    for (int i = 0; i < size; ++i) {
      firsts[i] = table.first_class(tiles[i], found[i]);
      load_run<Scale>(values + firsts[i], call.classes - firsts[i], runs[i]);
    }
    for (int i = 0; i < size; ++i) faults[i] = table.sum_run(tiles[i], firsts[i], runs[i], ends[i]);
    search_together(size, kRun, found,
                    [&](int i, uint32_t j) { return tiles[i].passes(ends[i][j]); });
    for (int i = 0; i < size; ++i) call.store(row, first + i, firsts[i] + found[i], faults[i]);
  }
}

}  // namespace

void draw_from_table(const TableSampleCall& call, int64_t begin, int64_t end) {
  dispatch_weighted(call, [&](auto element, auto log) {
    using T = decltype(element);
    for_each_row(call.draws, begin, end, [&](int64_t row, int64_t first, int64_t last) {
      const TableRow<ScaleFor<T, decltype(log)::value>> table(call, row);
      if (table.fault() == Fault::kNone) return draw_from_row<T>(call, table, row, first, last);
      for (int64_t i = first; i < last; ++i) call.store(row, i, 0, table.fault());
    });
  });
}

void write_probabilities(const TableProbabilityCall& call, int64_t begin, int64_t end) {
  dispatch_weighted(call, [&](auto element, auto log) {
    using T = decltype(element);
    for_each_row(call.list.count, begin, end, [&](int64_t row, int64_t first, int64_t last) {
      const TableRow<ScaleFor<T, decltype(log)::value>> table(call, row);
      const RowView<T> values = call.view<T>(row);
      const int64_t start = call.list.start_of(row);
      for (int64_t i = first; i < last; ++i) {
        call.out[row * call.list.count + i] =
            table.probability(values, call.list.at(start + i, call.classes));
      }
    });
  });
}

}  // namespace jaxfix::cpu
