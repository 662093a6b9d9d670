// Reciprocals without the branches of a GPU's IEEE division, which keep it from interleaving
// elements. Both are for 2^-1022 <= |x| < 2^1021; a larger finite x gives some tiny number.
#pragma once

#include "core/base/dtypes.h"

namespace jaxfix::special {

// Within 1 ULP, with bits that differ between devices: only for use under a rounding test.
template <class V>
JAXFIX_INLINE V rough_inverse(V x) {
#ifdef __CUDA_ARCH__
  double seed;  // Good to about 2^-20, which the next two lines cube.
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(seed) : "d"(x));
  const double error = fma(-x, seed, 1.0);
  return fma(fma(error, error, error), seed, seed);
#else
  return 1.0 / x;
#endif
}

// The correctly rounded reciprocal of x with its last bit cleared, so the same on every device.
// NaN below the range and at infinity.
//
// From either neighbour of 1 / x, a Newton step rounds correctly unless the significand of x is
// all ones (Markstein): its relative error x^2 2^-108, for x in [1, 2), is less than the 2^-106
// that parts 1 / x from a tie. Clearing the bit rules out the exception.
template <class V>
JAXFIX_INLINE V inverse(V x) {
  const V even = bit_cast<V>(to_bits(x) & ~uint64_t{1});
  const V rough = rough_inverse(even);
#ifdef __CUDA_ARCH__
  return fma(fma(-even, rough, 1.0), rough, rough);
#else
  return abs(x) >= 0x1p-1022 && abs(x) < kInfinity<double> ? rough : splat<V>(kNaN<double>);
#endif
}

}  // namespace jaxfix::special
