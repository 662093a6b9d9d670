#include "core/table/row.h"
#include "cpu/platform/random.h"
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

// A batch of draws takes each step together, so that their cache misses overlap.
template <class T, class Scale>
void draw_from_row(const TableSampleCall& call, const TableRow<Scale>& table, int64_t row,
                   int64_t first, int64_t last) {
  constexpr int kBatch = 32;
  const T* values = call.weights_of<T>(row);
  WordReader words(call.keys.stream(row), Purpose::kDraw, first);
  for (; first < last; first += kBatch) {
    const int size = min<int64_t>(kBatch, last - first);
    uint64_t points[kBatch];
    uint32_t tiles[kBatch];
    RunUnderPoint runs[kBatch];
    for (int i = 0; i < size; ++i) points[i] = table.point_of(words.next());
    for (int i = 0; i < size; ++i) tiles[i] = table.tile_under(points[i]);
    for (int i = 0; i < size; ++i) {
      runs[i] = table.run_under(points[i], tiles[i]);
      __builtin_prefetch(values + runs[i].first_class);
    }
    for (int i = 0; i < size; ++i) {
      const T* run = values + runs[i].first_class;
      const int64_t left = call.classes - runs[i].first_class;
      Wide<T> widened[kRun];
      if (JAXFIX_RARELY(left < kRun)) {
        for (int j = 0; j < kRun; ++j) widened[j] = j < left ? widen(run[j]) : Scale::kAbsent;
      } else {
        for (int j = 0; j < kRun; ++j) widened[j] = widen(run[j]);
      }
      call.out.store(row * call.draws + first + i, table.class_under(runs[i], widened));
    }
  }
}

}  // namespace

void draw_from_table(const TableSampleCall& call, int64_t begin, int64_t end) {
  dispatch_weighted(call, [&](auto element, auto log) {
    using T = decltype(element);
    for_each_row(call.draws, begin, end, [&](int64_t row, int64_t first, int64_t last) {
      const TableRow<ScaleFor<T, decltype(log)::value>> table(call, row);
      if (first == 0) call.faults[row] = table.fault();
      if (table.fault() == Fault::kNone) return draw_from_row<T>(call, table, row, first, last);
      for (int64_t i = first; i < last; ++i) call.out.store(row * call.draws + i, -1);
    });
  });
}

void write_probabilities(const TableProbabilityCall& call, int64_t begin, int64_t end) {
  dispatch_weighted(call, [&](auto element, auto log) {
    using T = decltype(element);
    for_each_row(call.list.count, begin, end, [&](int64_t row, int64_t first, int64_t last) {
      const TableRow<ScaleFor<T, decltype(log)::value>> table(call, row);
      const T* values = call.weights_of<T>(row);
      const int64_t start = call.list.start_of(row);
      for (int64_t i = first; i < last; ++i) {
        call.out[row * call.list.count + i] =
            table.probability(values, call.list.at(start + i, call.classes));
      }
    });
  });
}

}  // namespace jaxfix::cpu
