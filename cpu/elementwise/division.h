// Quotients and remainders of a block.
#pragma once

#include "core/remainder/remainder.h"
#include "cpu/elementwise/blocks.h"

namespace jaxfix::cpu {

// Floats are reduced as doubles. Integer loops are left to the compiler to vectorise.
template <class T>
using DivisionLanes = std::conditional_t<std::is_integral_v<T>, T, Like<T, Native<double>>>;

template <class T>
struct ScalarDivisor {
  Divisor<T> scalar;
  Divisor<DivisionLanes<T>> vector;

  explicit ScalarDivisor(T y) : scalar(y), vector(splat<DivisionLanes<T>>(y)) {}

  template <class V>
  JAXFIX_INLINE Divisor<V> operator()(int, V) const {
    if constexpr (kLaneCount<V> == 1) {
      return scalar;
    } else {
      return vector;
    }
  }
};

template <class T>
struct ArrayDivisor {
  const T* y;

  template <class V>
  JAXFIX_INLINE Divisor<V> operator()(int i, V) const {
    return Divisor<V>(load<V>(y + i));
  }
};

// Divides kCount vectors from element `first`.
template <Division kDivision, class V, int kCount, class T, class DivisorAt>
JAXFIX_INLINE void divide_vectors(int first, const T* x, DivisorAt divisor_at, T* quotient,
                                  T* remainder) {
  V dividends[kCount];
  Divisor<V> divisors[kCount];
  Divided<V> results[kCount];
  JAXFIX_UNROLL
  for (int i = 0; i < kCount; ++i) {
    dividends[i] = load<V>(x + first + i * kLaneCount<V>);
    divisors[i] = divisor_at(first + i * kLaneCount<V>, V{});
  }
  divide<kDivision>(dividends, divisors, results);
  JAXFIX_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const int at = first + i * kLaneCount<V>;
    if constexpr (wants_quotient(kDivision)) store(quotient + at, results[i].quotient);
    if constexpr (wants_remainder(kDivision)) store(remainder + at, results[i].remainder);
  }
}

// `divisor_at(i, V{})` gives the Divisor<V> for element i.
template <Division kDivision, class T, class DivisorAt>
__attribute__((noinline)) void divide_block(int size, const T* __restrict x, DivisorAt divisor_at,
                                            T* __restrict quotient, T* __restrict remainder) {
  if constexpr (std::is_integral_v<T>) {
    for (int i = 0; i < size; ++i) {
      const Divided<T> result = divisor_at(i, T{}).template divide<kDivision>(x[i]);
      if constexpr (wants_quotient(kDivision)) quotient[i] = result.quotient;
      if constexpr (wants_remainder(kDivision)) remainder[i] = result.remainder;
    }
  } else {
    constexpr int kCount = 2, kStep = kCount * kLaneCount<DivisionLanes<T>>;
    int i = 0;
    for (; i + kStep <= size; i += kStep) {
      divide_vectors<kDivision, DivisionLanes<T>, kCount>(i, x, divisor_at, quotient, remainder);
    }
    for (; i < size; ++i) divide_vectors<kDivision, T, 1>(i, x, divisor_at, quotient, remainder);
  }
}

}  // namespace jaxfix::cpu
