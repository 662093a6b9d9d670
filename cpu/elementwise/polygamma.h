// Polygamma of a block, whose elements may each have an order of their own.
#pragma once

#include <numeric>

#include "cpu/elementwise/special.h"

namespace jaxfix::cpu {

template <class T>
void polygamma_of_one_order(int order, int size, const T* x, T* out) {
  if (order == 0) return evaluate_block<special::Digamma>(size, x, out);
  if (order == 1) return evaluate_block<special::Trigamma>(size, x, out);
  if (order < 0 || order > special::kMaxOrder) {
    std::fill_n(out, size, narrow<T>(kNaN<Wide<T>>));
    return;
  }
  double values[kBlock];
  for (int i = 0; i < size; ++i) values[i] = widen(x[i]);
  for_each_vector<Native<double>>(size, [&](int i, auto lanes) {
    store(values + i, special::higher_polygamma<T>(order, load<decltype(lanes)>(values + i)));
  });
  for (int i = 0; i < size; ++i) out[i] = special::round_once<T>(values[i]);
}

// The lanes of a vector share an order, so the block is sorted by order first.
template <class T>
void polygamma_block(int size, const int32_t* orders, const Wide<T>* x, T* out) {
  constexpr uint32_t kInvalid = special::kMaxOrder + 1;
  const auto bucket = [&](int i) { return std::min(static_cast<uint32_t>(orders[i]), kInvalid); };
  T arguments[kBlock], results[kBlock];
  if (std::equal(orders + 1, orders + size, orders)) {
    for (int i = 0; i < size; ++i) arguments[i] = narrow<T>(x[i]);
    return polygamma_of_one_order(orders[0], size, arguments, out);
  }

  int starts[kInvalid + 2] = {}, places[kBlock];
  for (int i = 0; i < size; ++i) places[i] = starts[bucket(i) + 1]++;
  std::partial_sum(std::begin(starts), std::end(starts), starts);
  for (int i = 0; i < size; ++i) {
    places[i] += starts[bucket(i)];
    arguments[places[i]] = narrow<T>(x[i]);
  }
  for (uint32_t order = 0; order <= kInvalid; ++order) {
    const int start = starts[order], length = starts[order + 1] - start;
    if (length > 0) polygamma_of_one_order(order, length, arguments + start, results + start);
  }
  for (int i = 0; i < size; ++i) out[i] = results[places[i]];
}

}  // namespace jaxfix::cpu
