// Numbers stored as the sum of three doubles: errors are about 2^-150 of the larger operand.
#pragma once

#include "core/special/double_double.h"

namespace jaxfix::special {

struct TripleDouble {
  double high, middle, low;
};

JAXFIX_INLINE TripleDouble renormalised(double high, double middle, double low) {
  const auto tail = exact_sum(middle, low);
  const auto head = exact_sum(high, tail.high);
  const auto rest = exact_sum(head.low, tail.low);
  return {head.high, rest.high, rest.low};
}

JAXFIX_INLINE TripleDouble operator-(TripleDouble a) { return {-a.high, -a.middle, -a.low}; }

JAXFIX_INLINE TripleDouble operator+(TripleDouble a, TripleDouble b) {
  const auto highs = exact_sum(a.high, b.high);
  const auto middle = exact_sum(a.middle, b.middle) + highs.low;
  return renormalised(highs.high, middle.high, middle.low + (a.low + b.low));
}

JAXFIX_INLINE TripleDouble operator*(TripleDouble a, TripleDouble b) {
  const auto highs = exact_product(a.high, b.high);
  const auto middle = exact_product(a.high, b.middle) + exact_product(a.middle, b.high) + highs.low;
  const double low = fma(a.high, b.low, fma(a.middle, b.middle, fma(a.low, b.high, middle.low)));
  return renormalised(highs.high, middle.high, low);
}

// Long division, one double of the quotient at a time.
JAXFIX_COLD TripleDouble operator/(TripleDouble a, TripleDouble b) {
  const double high = a.high / b.high;
  a = a + b * TripleDouble{-high, 0, 0};
  const double middle = (a.high + a.middle) / b.high;
  a = a + b * TripleDouble{-middle, 0, 0};
  return renormalised(high, middle, (a.high + a.middle) / b.high);
}

}  // namespace jaxfix::special
