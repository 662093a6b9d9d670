// The two forms in which the generated headers hold coefficients.
#pragma once

#include "core/base/lanes.h"

// A GPU spends two instructions on each 64-bit literal, and at most one on constant memory.
#ifdef __CUDACC__
#define JAXFIX_COEFFICIENTS static __constant__
#else
#define JAXFIX_COEFFICIENTS inline constexpr
#endif

namespace jaxfix::special {

// Coefficients run from the constant term up.
template <class V, int kCount>
JAXFIX_INLINE V horner(const double (&coefficients)[kCount], V x) {
  V sum = splat<V>(coefficients[kCount - 1]);
  JAXFIX_UNROLL
  for (int i = kCount - 2; i >= 0; --i) sum = fma(sum, x, splat<V>(coefficients[i]));
  return sum;
}

// A power series with three doubles to a coefficient.
struct Series {
  struct Length {
    int terms;
    int precise_terms;  // The rest are small enough for plain double.
  };

  const double* coefficients;
  Length double_double, triple_double;
};

}  // namespace jaxfix::special
