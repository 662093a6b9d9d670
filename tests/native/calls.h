// Fills in the structs of core/ops/, as the bindings do.
#pragma once

#include <set>

#include "core/ops/resample.h"
#include "core/ops/sample_logits.h"
#include "tests/native/memory.h"

namespace jaxfix::testing {

// Result row i reads row (i / repeats % size) * stride.
inline RowMap row_map(int64_t rows, int64_t size, int64_t stride = 1, int64_t repeats = 1) {
  RowMap map;
  if (size > 1) map.groups[map.group_count++] = {repeats, size, stride};
  map.identity = rows == 1 || (size == rows && stride == 1);
  return map;
}

inline Operand by_row(Memory& memory, const Array& array, int64_t rows) {
  return {memory.operand(array), row_map(rows, rows)};
}

// One key, and a position for each row.
class KeyArrays {
 public:
  KeyArrays(int64_t rows, uint32_t seed)
      : words_(DType::kU32, std::vector<uint32_t>{7, seed}),
        positions_(DType::kU32, rows, [rows](void* out) {
          for (int64_t row = 0; row < rows; ++row) static_cast<uint32_t*>(out)[row] = row;
        }) {}

  Keys in(Memory& memory) const {
    const int64_t rows = positions_.count();
    return {{memory.operand(words_), row_map(rows, 1)}, by_row(memory, positions_, rows), 2, 1};
  }

 private:
  Array words_, positions_;
};

inline Indices indices(Memory& memory, int64_t rows, int64_t draws, bool wide) {
  return {memory.result("indices", wide ? DType::kS64 : DType::kS32, rows, draws), wide};
}

// The results are [sharers, distributions, draws].
struct DrawShape {
  int64_t distributions, classes, draws = 1, sharers = 1;
  bool wide = false;

  int64_t rows() const { return sharers * distributions; }
};

// Both sides of each power of two at which a route ends or a layout grows, and the longest row.
inline std::vector<int64_t> edge_sizes() {
  std::vector<int64_t> sizes = {1, 2, 17, 64, 65, 1000, 50257, 151936, INT32_MAX};
  for (const int bits : {11, 12, 13, 14, 15, 16, 18, 19, 21, 25}) {
    sizes.insert(sizes.end(), {int64_t{1} << bits, (int64_t{1} << bits) + 1});
  }
  return sizes;
}

inline const std::vector<int64_t> kEdgeRows = {1, 3, 50, 133, 5000};
inline const std::vector<int64_t> kEdgeDraws = {1,    2,    33,   257,     2048,          2049,
                                                2600, 4096, 9000, 1 << 16, (1 << 20) + 1, 1 << 25};

// Every combination with an edge size whose arrays a GPU could hold.
inline std::vector<DrawShape> edge_shapes(const std::vector<int64_t>& batches,
                                          const std::vector<int64_t>& draw_counts = {1},
                                          bool distinct = false) {
  std::vector<DrawShape> shapes;
  for (const int64_t classes : edge_sizes()) {
    std::set<int64_t> counts;
    for (const int64_t draws : draw_counts) counts.insert(distinct ? min(draws, classes) : draws);
    if (distinct) counts.insert(classes);
    for (const int64_t rows : batches) {
      for (const int64_t draws : counts) {
        if (rows * max(classes, draws) <= int64_t{1} << 34)
          shapes.push_back({rows, classes, draws});
      }
    }
  }
  return shapes;
}

// What draws with and without replacement have in common.
template <class Call>
Call weighted_call(Memory& memory, const DrawShape& shape, const Array& weights, bool log,
                   const KeyArrays& keys) {
  Call call{};
  call.dtype = weights.dtype();
  call.log = log;
  call.distributions = shape.distributions;
  call.classes = shape.classes;
  call.weights = by_row(memory, weights, shape.distributions);
  call.draws = shape.draws;
  call.keys = keys.in(memory);
  call.faults = static_cast<Fault*>(memory.result("faults", DType::kU8, shape.rows(), 1));
  call.out = indices(memory, shape.rows(), shape.draws, shape.wide);
  return call;
}

inline SampleCall sample_call(Memory& memory, const DrawShape& shape, const Array& weights,
                              bool log, const KeyArrays& keys, Method method, int filters = 0) {
  auto call = weighted_call<SampleCall>(memory, shape, weights, log, keys);
  call.method = method;
  call.filters = filters;
  call.sharers = shape.sharers;
  call.distribution_rows = row_map(shape.distributions, shape.distributions);
  call.sharer_rows = row_map(shape.sharers, shape.sharers, shape.distributions);
  const SampleLayout layout(shape.classes, call.lookups(), method, filters);
  const bool residual = method == Method::kResidual;
  call.workspace = memory.workspace(shape.distributions,
                                    residual ? ResidualLayout(shape.classes).bytes : layout.bytes);
  call.row_workspace = memory.workspace(shape.rows(), SpacingLayout(shape.draws, method).bytes);
  return call;
}

// In every third turn, a mask that allows from one class in 64 to most of them.
class MaskArray {
 public:
  MaskArray(int64_t rows, int64_t classes, int turn)
      : rows_(turn % 3 == 0 ? rows : 0),
        row_words_(ceil_div(classes, kMaskWordBits)),
        words_(DType::kU32, rows_ * row_words_, [count = rows_ * row_words_, turn](void* out) {
          Random random(turn);
          const int thinnings = random.one_of({0, 1, 2, 6});
          std::generate_n(static_cast<uint32_t*>(out), count, [&] {
            uint32_t word = random.bits() | random.bits();
            for (int i = 0; i < thinnings; ++i) word &= random.bits();
            return word;
          });
        }) {}

  const char* name() const { return rows_ > 0 ? " masked" : ""; }

  void put(Memory& memory, WeightRows& rows, int64_t positions = 1) const {
    if (rows_ == 0) return;
    rows.mask = {memory.operand(words_), row_map(rows_, rows_).repeated(positions)};
    rows.mask_words = row_words_;
  }

 private:
  int64_t rows_, row_words_;
  Array words_;
};

// By distribution.
struct SettingArrays {
  Array temperature, top_k, top_p, min_p;
};

inline SampleCall decoding_call(Memory& memory, const DrawShape& shape, const Array& logits,
                                const KeyArrays& keys, const SettingArrays& settings, int filters,
                                bool logprobs) {
  SampleCall call = sample_call(memory, shape, logits, true, keys, Method::kIndependent, filters);
  call.temperature = by_row(memory, settings.temperature, shape.distributions);
  call.top_k = by_row(memory, settings.top_k, shape.distributions);
  call.top_p = by_row(memory, settings.top_p, shape.distributions);
  call.min_p = by_row(memory, settings.min_p, shape.distributions);
  call.row_workspace = memory.workspace(shape.rows(), TrialLayout(shape.classes, filters).bytes);
  if (logprobs) {
    call.logprobs = static_cast<float*>(memory.result("logprobs", DType::kF32, shape.rows(), 1));
  }
  return call;
}

}  // namespace jaxfix::testing
