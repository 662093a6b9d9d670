// Digamma's last resort, for arguments so near a root or a rounding tie that the fits cannot
// decide: textbook series, within 2^-86 in double-double and 2^-126 in triple-double.
#pragma once

#include "core/special/generated_series.h"
#include "core/special/logarithm.h"
#include "core/special/reflection.h"
#include "core/special/triple_double.h"

// Unrolling these loops would cost registers in every kernel that can reach them.
#ifdef __CUDA_ARCH__
#define JAXFIX_KEEP_LOOP _Pragma("unroll 1")
#else
#define JAXFIX_KEEP_LOOP
#endif

namespace jaxfix::special {

template <class Number>
inline constexpr bool kIsTriple = std::is_same_v<Number, TripleDouble>;

template <class Number>
JAXFIX_INLINE Number from_parts(double high, double middle = 0, [[maybe_unused]] double low = 0) {
  if constexpr (kIsTriple<Number>) {
    return {high, middle, low};
  } else {
    return {high, middle};
  }
}

template <class Number>
JAXFIX_INLINE Number sum_of(double a, double b) {
  const auto sum = exact_sum(a, b);
  return from_parts<Number>(sum.high, sum.low);
}

template <class Number>
JAXFIX_INLINE Number sum_series(Series series, Number x) {
  const Series::Length length = kIsTriple<Number> ? series.triple_double : series.double_double;
  double small = 0;
  JAXFIX_KEEP_LOOP
  for (int i = length.terms - 1; i >= length.precise_terms; --i) {
    small = fma(small, x.high, series.coefficients[3 * i]);
  }
  Number sum = from_parts<Number>(small);
  JAXFIX_KEEP_LOOP
  for (int i = length.precise_terms - 1; i >= 0; --i) {
    const double* parts = series.coefficients + 3 * i;
    sum = sum * x + from_parts<Number>(parts[0], parts[1], parts[2]);
  }
  return sum;
}

template <class Number>
JAXFIX_INLINE Number log_by_series(Number y) {
  const double power = nearest_power_of_two(y.high);
  const Number s = (y + from_parts<Number>(-power)) / (y + from_parts<Number>(power));
  const Number ln2 = from_parts<Number>(ln2_parts()[0], ln2_parts()[1], ln2_parts()[2]);
  return ln2 * from_parts<Number>(exponent_of(power)) + s * sum_series(log_series(), s * s);
}

// For 2^-150 < |x| < 2^150, away from the poles.
template <class Number>
JAXFIX_COLD Number digamma_by_series(double x) {
  const Number one = from_parts<Number>(1);
  const double a = abs(x);

  // psi(x) = psi(1 + a + shift) - subtracted, which starts as the pole term.
  Fraction<Number> subtracted{one, from_parts<Number>(x)};
  if (x < 0) {
    const Number d = from_parts<Number>(x - rint(x));
    const Number z = d * d;
    subtracted = {sum_series(cos_series(), z), d * sum_series(sinc_series(), z)};
  }
  double shift = 0;
  JAXFIX_KEEP_LOOP
  while (a + shift < kAsymptoticFrom) {
    const Number step = sum_of<Number>(a, ++shift);
    subtracted = {subtracted.numerator * step + subtracted.denominator,
                  subtracted.denominator * step};
  }

  const Number y = sum_of<Number>(a, shift + 0.5);
  const Number w = one / (y * y);
  return log_by_series(y) + w * sum_series(digamma_series(), w) +
         -(subtracted.numerator / subtracted.denominator);
}

}  // namespace jaxfix::special
