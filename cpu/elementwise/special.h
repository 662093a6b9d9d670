// Digamma or trigamma of a block: an estimate in SIMD lanes, and then what that leaves open.
#pragma once

#include <vector>

#include "core/special/polygamma.h"
#include "cpu/elementwise/blocks.h"

namespace jaxfix::cpu {

template <class T>
using SpecialLanes = Like<T, Native<double>>;

// Every value of a 16-bit function, computed on first use.
template <template <class> class Function, class T>
const T* value_table() {
  static const std::vector<T> table = [] {
    std::vector<T> values(1 << 16);
    for (size_t bits = 0; bits < values.size(); ++bits) {
      values[bits] = Function<T>::resolve(T{static_cast<uint16_t>(bits)});
    }
    return values;
  }();
  return table.data();
}

template <template <class> class Function, bool kAnyNegative, class T>
void estimate_and_resolve(int size, const T* __restrict x, T* __restrict out) {
  constexpr int kLanes = kLaneCount<SpecialLanes<T>>;
  uint16_t open[kBlock];  // The vectors that have a lane with no estimate.
  int opened = 0;
  for_each_vector<SpecialLanes<T>>(size, [&](int i, auto lanes) __attribute__((always_inline)) {
    __builtin_prefetch(x + i + kBlock);
    auto wide = convert<double>(load<decltype(lanes)>(x + i));
    // Like 0, a subnormal has no estimate, and Intel's cores would be slow to find that out.
    if constexpr (sizeof(T) == 8) wide = abs(wide) < 0x1p-1022 ? decltype(wide){} : wide;
    const auto value = Function<T>::template estimate<kAnyNegative>(wide);
    store(out + i, value);
    if (JAXFIX_RARELY(any(value != value))) open[opened++] = i;
  });
  if (opened == 0) return;
  // Zeros and NaNs come in crowds, so the last answer is kept.
  T asked = 0, answer = Function<T>::resolve(asked);
  for (int k = 0; k < opened; ++k) {
    for (int i = open[k]; i < std::min(open[k] + kLanes, size); ++i) {
      if (out[i] == out[i]) continue;
      if (to_bits(x[i]) != to_bits(asked)) answer = Function<T>::resolve(asked = x[i]);
      out[i] = answer;
    }
  }
}

// A branch-free search, which the compiler can vectorise.
template <class T, class Predicate>
bool holds_for_any(int size, const T* values, Predicate predicate) {
  Element<Bits<T>> found = 0;
  for (int i = 0; i < size; ++i) found |= predicate(values[i]) ? ~decltype(found){0} : 0;
  return found != 0;
}

template <template <class> class Function, class T>
void evaluate_block(int size, const T* x, T* out) {
  if constexpr (sizeof(T) == 2) {
    const T* table = value_table<Function, T>();
    for (int i = 0; i < size; ++i) out[i] = table[x[i].bits];
  } else if (holds_for_any(size, x, [](T value) { return value < 0; })) {
    estimate_and_resolve<Function, true>(size, x, out);
  } else {
    estimate_and_resolve<Function, false>(size, x, out);
  }
}

}  // namespace jaxfix::cpu
