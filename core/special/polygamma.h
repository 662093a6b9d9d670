// Polygamma of any order. With Z(a) = n! sum over k >= 0 of (a + k)^-(n + 1), from order 2:
//
//   psi_n(x) = (-1)^(n + 1) Z(x)                                               for x > 0
//   psi_n(x) = (-1)^(n + 1) pi^(n + 1) T_n(cot(pi x)) - Z(1 - x)               for x < 0
//
// (DLMF 5.15.6), where T_0(c) = c and T_(n+1) = (1 + c^2) T_n'. A power multiplies the error of its
// base by n, so float64 works in double-double; the narrower types work in double.
#pragma once

#include "core/special/digamma.h"
#include "core/special/generated_orders.h"
#include "core/special/trigamma.h"

namespace jaxfix::special {

// One value of `Function` (Digamma or Trigamma) at any argument.
template <template <class> class Function, bool kAnyNegative = true, class T>
JAXFIX_INLINE T evaluate(T x) {
  if constexpr (sizeof(T) > 2) {
    const T value = Function<T>::template estimate<kAnyNegative>(double{x});
    if (value == value) return value;
  }
  return Function<T>::resolve(x);
}

struct OrderTables {
  static constexpr int kTailTerms = sizeof(kBernoulliRatios) / sizeof(double);

  // The Euler-Maclaurin coefficients B(2j) / (2j)! (n + 1) ... (n + 2j - 1), from j = 1.
  double tail[kMaxOrder + 1][kTailTerms] = {};
  // T_n(c) in powers of c^2, after a factor c for even n. All are positive, so nothing cancels.
  double cot[kMaxOrder + 1][kMaxOrder / 2 + 2] = {};

  constexpr OrderTables() {
    cot[0][0] = 1;
    for (int n = 1; n <= kMaxOrder; ++n) {
      double rising = n + 1;
      for (int j = 0; j < kTailTerms; ++j) {
        tail[n][j] = kBernoulliRatios[j] * rising;
        rising *= (n + 2 * j + 2) * (n + 2 * j + 3);
      }
      for (int power = n; power > 0; power -= 2) {
        const double derivative = power * cot[n - 1][power / 2];
        cot[n][(power - 1) / 2] += derivative;
        cot[n][(power + 1) / 2] += derivative;
      }
    }
  }
};

inline constexpr OrderTables kOrderTables;

JAXFIX_INLINE const OrderTables& order_tables() {
  static constexpr OrderTables kTables = kOrderTables;  // A copy that device code can reach.
  return kTables;
}

// The arithmetic and the lengths of the sums for results of type T. The lengths hold for every
// order and argument: where the tail converges worst, it also weighs least.
template <class T, class V>
struct Working {
  using Number = V;
  static constexpr int kDirectTerms = 4, kTailTerms = 6;

  JAXFIX_INLINE static V from(DoubleDouble<V> a) { return rounded(a); }
  JAXFIX_INLINE static V inverse_of_sum(V a, V b) { return inverse(a + b); }
  JAXFIX_INLINE static V leading(V a) { return a; }
  JAXFIX_INLINE static V value(V a) { return a; }
};

template <class V>
struct Working<double, V> {
  using Number = DoubleDouble<V>;
  static constexpr int kDirectTerms = 8, kTailTerms = OrderTables::kTailTerms;

  JAXFIX_INLINE static Number from(Number a) { return a; }
  JAXFIX_INLINE static Number inverse_of_sum(V a, V b) { return reciprocal(exact_sum(a, b)); }
  JAXFIX_INLINE static V leading(Number a) { return a.high; }
  JAXFIX_INLINE static V value(Number a) {
    return abs(a.high) < kInfinity<double> ? rounded(a) : a.high;
  }
};

template <class Number, int kCount>
JAXFIX_INLINE void raise(const Number (&bases)[kCount], int exponent, Number (&powers)[kCount]) {
  JAXFIX_UNROLL
  for (int k = 0; k < kCount; ++k) powers[k] = bases[k];
  JAXFIX_KEEP_LOOP
  for (int bit = bit_length(static_cast<uint64_t>(exponent)) - 2; bit >= 0; --bit) {
    JAXFIX_UNROLL
    for (int k = 0; k < kCount; ++k) powers[k] = powers[k] * powers[k];
    if (exponent >> bit & 1) {
      JAXFIX_UNROLL
      for (int k = 0; k < kCount; ++k) powers[k] = powers[k] * bases[k];
    }
  }
}

// The Euler-Maclaurin sum of the terms from 1 / t on (DLMF 25.11.5), over t^n.
template <int kTerms, class V>
JAXFIX_INLINE V zeta_tail(const double* coefficients, double inverse_order, V t) {
  V series = splat<V>(coefficients[kTerms - 1]);
  JAXFIX_UNROLL
  for (int j = kTerms - 2; j >= 0; --j) series = fma(series, t * t, splat<V>(coefficients[j]));
  return fma(fma(series, t, splat<V>(0.5)), t, splat<V>(inverse_order));
}

// Z(a + first), without rounding that sum: a few terms, then the tail.
template <class T, class V>
JAXFIX_INLINE V scaled_zeta(int order, V a, V first) {
  using W = Working<T, V>;
  constexpr int kLast = W::kDirectTerms;

  // Powers of a large argument underflow long before n! times them does, so it is scaled to [1, 2).
  const V scale = invert_power_of_two(power_of_two_below(max(a + first, splat<V>(1))));
  typename W::Number inverses[kLast + 1], powers[kLast + 1];
  JAXFIX_UNROLL
  for (int k = 0; k <= kLast; ++k) {
    inverses[k] = W::inverse_of_sum(a * scale, (first + static_cast<double>(k)) * scale);
  }
  raise(inverses, order, powers);

  const V t = W::leading(inverses[kLast]) * scale;
  const V tail = zeta_tail<W::kTailTerms>(order_tables().tail[order], 1.0 / order, t);

  auto direct = powers[0] * inverses[0];
  JAXFIX_UNROLL
  for (int k = 1; k < kLast; ++k) direct = direct + powers[k] * inverses[k];
  const V scaled = W::value(direct * scale + powers[kLast] * tail) * factorials()[order];

  // scale^n in two halves, as the whole can underflow where the result does not.
  V half[1];
  raise({scale}, order / 2, half);
  return scaled * (order % 2 == 1 ? half[0] * scale : half[0]) * half[0];
}

// pi^(n + 1) T_n(cot(pi x)).
template <class T, class V>
JAXFIX_INLINE V cot_derivative(int order, V x) {
  using W = Working<T, V>;
  const auto pi_cot = pi_cot_pi(x);
  const auto cot =
      W::from(pi_cot.numerator / pi_cot.denominator * splat_pair<V>(kInversePiHigh, kInversePiLow));
  const auto square = cot * cot;

  const double* coefficients = order_tables().cot[order];
  const int degree = (order + 1) / 2;
  auto sum = square * splat<V>(coefficients[degree]) + splat<V>(coefficients[degree - 1]);
  JAXFIX_KEEP_LOOP
  for (int i = degree - 2; i >= 0; --i) sum = sum * square + splat<V>(coefficients[i]);
  if (order % 2 == 0) sum = sum * cot;
  return W::value(sum) * pi_powers()[order];
}

// Orders 2 to kMaxOrder, precise enough to be rounded to T.
template <class T, class V>
JAXFIX_INLINE V higher_polygamma(int order, V x) {
  const double sign = order % 2 == 1 ? 1 : -1;
  // Every order has overflowed or underflowed by these limits.
  const V a = min(splat<V>(0x1p600), max(splat<V>(0x1p-400), abs(x)));
  const V zeta = scaled_zeta<T>(order, a, x < 0.0 ? splat<V>(1) : V{});
  if (!any(x <= 0.0)) return sign * zeta;
  const V reflected = sign * cot_derivative<T>(order, -a) - zeta;
  const V value = x < 0.0 ? reflected : sign * zeta;
  return is_pole(x) ? splat<V>(sign * kInfinity<double>) : value;
}

template <class T>
JAXFIX_INLINE T polygamma(int order, T x) {
  if (order == 0) return evaluate<Digamma>(x);
  if (order == 1) return evaluate<Trigamma>(x);
  if (order < 0 || order > kMaxOrder) return narrow<T>(kNaN<Wide<T>>);
  return round_once<T>(higher_polygamma<T>(order, double{widen(x)}));
}

}  // namespace jaxfix::special
