#include "core/ops/shuffle_index.h"

#include "cpu/elementwise/blocks.h"

namespace jaxfix::cpu {
namespace {

// Enough vectors to hide a round's latency, and few enough that most blocks have no cell to walk.
constexpr int kCells = 256;

// A vector's rounds take as long as those of about so many scalars.
constexpr int kCellsWorthAVector = 4;

// Each pair of rounds is a loop over all the cells, so that their chains of multiplies overlap.
template <class Word>
void step_all(const Permutation permutation, Word* cells, int size) {
  using V = Native<uint32_t>;
  alignas(V) uint32_t columns[kCells], rows[kCells];
  const int padded = size < kCellsWorthAVector ? size : round_up(size, kLaneCount<V>);
  if (padded > size) {
    store(columns + padded - kLaneCount<V>, V{});
    store(rows + padded - kLaneCount<V>, V{});
  }
  for (int i = 0; i < size; ++i) permutation.split(cells[i], columns[i], rows[i]);
  permutation.run_rounds<Word>([&](auto step) {
    for_each_vector<V>(padded, [&](int i, auto lanes) {
      auto column = load<decltype(lanes)>(columns + i), row = load<decltype(lanes)>(rows + i);
      step(column, row);
      store(columns + i, column), store(rows + i, row);
    });
  });
  for (int i = 0; i < size; ++i) cells[i] = permutation.join<Word>(columns[i], rows[i]);
}

// Steps the cells past `last` until none is, packed side by side.
template <class Word>
void walk_into_range(const Permutation& permutation, Word last, Word* cells, int size) {
  Word highest = 0;
  for (int i = 0; i < size; ++i) highest = max(highest, cells[i]);
  if (highest <= last) return;
  Word walking[kCells];
  int places[kCells], count = 0;
  const auto keep_if_outside = [&](int place, Word cell) {
    places[count] = place, walking[count] = cell;
    count += cell > last;
  };
  for (int i = 0; i < size; ++i) keep_if_outside(i, cells[i]);
  while (const int stepped = std::exchange(count, 0)) {
    step_all(permutation, walking, stepped);
    for (int i = 0; i < stepped; ++i) {
      cells[places[i]] = walking[i];
      keep_if_outside(places[i], walking[i]);
    }
  }
}

template <class Index>
void shuffle_block(const IndexRun<Index> run, const Index* __restrict indices, int size,
                   Index* __restrict out, IndexFault* __restrict faults) {
  typename IndexRun<Index>::Word cells[kCells];
  // A walk from outside the range might never enter it.
  for (int i = 0; i < size; ++i) cells[i] = run.holds(indices[i]) ? indices[i] : 0;
  step_all(run.permutation, cells, size);
  walk_into_range(run.permutation, run.last, cells, size);
  for (int i = 0; i < size; ++i) out[i] = cells[i] | (Index{run.holds(indices[i])} - 1);
  for (int i = 0; i < (faults ? size : 0); ++i) faults[i] = run.fault(indices[i]);
}

template <class Index>
void shuffle_range(const ShuffleIndexCall& call, int64_t first, int64_t end) {
  for (int64_t run_end = first - first % call.run_length; first < end;) {
    run_end = min(run_end + call.run_length, end);
    const IndexRun<Index> run = call.run_of<Index>(first);
    const Index* indices = call.indices.as<Index>() + call.indices.rows(first);
    while (first < run_end) {
      const int size = min<int64_t>(kCells, run_end - first);
      shuffle_block(run, indices, size, static_cast<Index*>(call.out) + first,
                    call.faults ? call.faults + first : nullptr);
      first += size, indices += size;
    }
  }
}

}  // namespace

void shuffle_index(const Context& context, const ShuffleIndexCall& call) {
  // Starting a run takes about as long as so many of its indices.
  constexpr int64_t kRunWork = 64;
  const int64_t grain = kGrain / (1 + kRunWork / call.run_length);
  dispatch_index(call, [&](auto index) {
    parallel_for(context, call.count, grain, [&](int64_t begin, int64_t end) {
      shuffle_range<decltype(index)>(call, begin, end);
    });
  });
}

}  // namespace jaxfix::cpu
