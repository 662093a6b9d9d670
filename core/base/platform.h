// What lets one header serve the host compiler and nvcc.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define JAXFIX_INLINE __host__ __device__ __forceinline__
#define JAXFIX_COLD inline __host__ __device__ __noinline__
#define JAXFIX_UNROLL _Pragma("unroll")
#else
#define JAXFIX_INLINE inline __attribute__((always_inline))
#define JAXFIX_COLD inline __attribute__((noinline))
#define JAXFIX_UNROLL _Pragma("GCC unroll 32")
#endif

// nvcc hands its pragma on to the host compiler, which does not know it.
#if defined(__CUDACC__) && !defined(__CUDA_ARCH__)
#undef JAXFIX_UNROLL
#define JAXFIX_UNROLL
#endif

#define JAXFIX_RARELY(condition) __builtin_expect(static_cast<bool>(condition), false)

namespace jaxfix {

// A build for tests alone, which forces the rare paths.
#ifdef JAXFIX_RIG
inline constexpr bool kRigged = true;
#else
inline constexpr bool kRigged = false;
#endif

template <class To, class From>
JAXFIX_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// The high 64 bits of a * b.
JAXFIX_INLINE uint64_t multiply_high(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<uint64_t>((static_cast<unsigned __int128>(a) * b) >> 64);
#endif
}

// The number of bits needed to write x; 0 for 0.
JAXFIX_INLINE int bit_length(uint64_t x) {
#ifdef __CUDA_ARCH__
  return 64 - __clzll(static_cast<long long>(x));
#else
  return x == 0 ? 0 : 64 - __builtin_clzll(x);
#endif
}

JAXFIX_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
JAXFIX_INLINE constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

}  // namespace jaxfix
