// Lane types: a formula written over `V` runs on a scalar (CUDA, the portable CPU path) or on a
// compiler vector (AVX2, AVX-512, NEON), with the same bits in every lane.
//
// Arithmetic, comparisons, `&&`, `||`, `!` and `mask ? a : b` work on both as they stand. This
// header adds the rest.
#pragma once

#include <cmath>
#include <type_traits>
#include <utility>

#include "core/base/platform.h"

#if defined(__AVX2__) && !defined(__CUDACC__)
#define JAXFIX_SIMD 1
#define JAXFIX_AVX 1
#include <immintrin.h>
#elif defined(__ARM_NEON) && !defined(__CUDACC__)
#define JAXFIX_SIMD 1
#define JAXFIX_NEON 1
#include <arm_neon.h>
#endif

namespace jaxfix {

#if defined(JAXFIX_AVX) && defined(__AVX512F__)
inline constexpr int kVectorBytes = 64;
#elif defined(JAXFIX_AVX)
inline constexpr int kVectorBytes = 32;
#elif defined(JAXFIX_NEON)
inline constexpr int kVectorBytes = 16;
#else
inline constexpr int kVectorBytes = 0;
#endif

namespace detail {

template <class T, int N>
struct LanesOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T>
struct LanesOf<T, 1> {
  using type = T;
};

template <class V>
auto element_of(V v) {
  if constexpr (std::is_arithmetic_v<V>) {
    return v;
  } else {
    return v[0];
  }
}

}  // namespace detail

template <class T, int N>
using Lanes = typename detail::LanesOf<T, N>::type;

// The widest lanes of T that this translation unit's instruction set has.
template <class T>
using Native = Lanes<T, kVectorBytes == 0 ? 1 : kVectorBytes / sizeof(T)>;

template <class V>
using Element = decltype(detail::element_of(std::declval<V>()));

template <class V>
inline constexpr int kLaneCount = sizeof(V) / sizeof(Element<V>);

// As many lanes as V has, of type T.
template <class T, class V>
using Like = Lanes<T, kLaneCount<V>>;

template <class V>
using Bits = Like<std::conditional_t<sizeof(Element<V>) == 8, uint64_t, uint32_t>, V>;

template <class V>
JAXFIX_INLINE V splat(Element<V> x) {
  return x - V{};  // Subtracting keeps the sign of -0.
}

template <class V>
JAXFIX_INLINE Element<V> lane(V v, [[maybe_unused]] int i) {
  if constexpr (kLaneCount<V> == 1) {
    return v;
  } else {
    return v[i];
  }
}

template <class V>
JAXFIX_INLINE void set_lane(V& v, [[maybe_unused]] int i, Element<V> x) {
  if constexpr (kLaneCount<V> == 1) {
    v = x;
  } else {
    v[i] = x;
  }
}

// static_cast in every lane.
template <class T, class V>
JAXFIX_INLINE Like<T, V> convert(V v) {
  if constexpr (kLaneCount<V> == 1) {
    return static_cast<T>(v);
  } else {
#ifdef JAXFIX_SIMD
    // GCC splits this widening into halves, through memory.
    if constexpr (std::is_same_v<V, Like<float, Native<double>>> && std::is_same_v<T, double>) {
#ifdef __AVX512F__
      return _mm512_maskz_cvtps_pd(0xff, v);
#elif defined(JAXFIX_NEON)
      return vcvt_f64_f32(v);
#else
      return _mm256_cvtps_pd(v);
#endif
    }
    return __builtin_convertvector(v, Like<T, V>);
#endif
  }
}

template <class V>
JAXFIX_INLINE Bits<V> to_bits(V v) {
  return bit_cast<Bits<V>>(v);
}

JAXFIX_INLINE float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
JAXFIX_INLINE double fma(double a, double b, double c) { return ::fma(a, b, c); }
JAXFIX_INLINE float floor(float x) { return ::floorf(x); }
JAXFIX_INLINE double floor(double x) { return ::floor(x); }
// To the nearest integer, ties to even.
JAXFIX_INLINE float rint(float x) { return ::rintf(x); }
JAXFIX_INLINE double rint(double x) { return ::rint(x); }
JAXFIX_INLINE double sqrt(double x) { return ::sqrt(x); }
JAXFIX_INLINE bool any(bool mask) { return mask; }

#ifdef JAXFIX_SIMD
using Floats = Native<float>;
using Doubles = Native<double>;
#ifdef __AVX512F__
JAXFIX_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
JAXFIX_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return _mm512_fmadd_pd(a, b, c); }
JAXFIX_INLINE Floats floor(Floats x) { return _mm512_maskz_roundscale_ps(0xffff, x, 9); }
JAXFIX_INLINE Doubles floor(Doubles x) { return _mm512_maskz_roundscale_pd(0xff, x, 9); }
JAXFIX_INLINE Floats rint(Floats x) { return _mm512_maskz_roundscale_ps(0xffff, x, 8); }
JAXFIX_INLINE Doubles rint(Doubles x) { return _mm512_maskz_roundscale_pd(0xff, x, 8); }
JAXFIX_INLINE Doubles sqrt(Doubles x) { return _mm512_maskz_sqrt_pd(0xff, x); }
template <class Mask, std::enable_if_t<sizeof(Mask) == kVectorBytes, int> = 0>
JAXFIX_INLINE bool any(Mask mask) {
  return _mm512_test_epi32_mask(bit_cast<__m512i>(mask), bit_cast<__m512i>(mask)) != 0;
}
#elif defined(JAXFIX_NEON)
JAXFIX_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
JAXFIX_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
JAXFIX_INLINE Floats floor(Floats x) { return vrndmq_f32(x); }
JAXFIX_INLINE Doubles floor(Doubles x) { return vrndmq_f64(x); }
JAXFIX_INLINE Floats rint(Floats x) { return vrndnq_f32(x); }
JAXFIX_INLINE Doubles rint(Doubles x) { return vrndnq_f64(x); }
JAXFIX_INLINE Doubles sqrt(Doubles x) { return vsqrtq_f64(x); }
template <class Mask, std::enable_if_t<sizeof(Mask) == kVectorBytes, int> = 0>
JAXFIX_INLINE bool any(Mask mask) {
  return vmaxvq_u32(bit_cast<uint32x4_t>(mask)) != 0;
}
#else
JAXFIX_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
JAXFIX_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return _mm256_fmadd_pd(a, b, c); }
JAXFIX_INLINE Floats floor(Floats x) { return _mm256_floor_ps(x); }
JAXFIX_INLINE Doubles floor(Doubles x) { return _mm256_floor_pd(x); }
JAXFIX_INLINE Floats rint(Floats x) { return _mm256_round_ps(x, 8); }
JAXFIX_INLINE Doubles rint(Doubles x) { return _mm256_round_pd(x, 8); }
JAXFIX_INLINE Doubles sqrt(Doubles x) { return _mm256_sqrt_pd(x); }
template <class Mask, std::enable_if_t<sizeof(Mask) == kVectorBytes, int> = 0>
JAXFIX_INLINE bool any(Mask mask) {
  return _mm256_movemask_ps(bit_cast<__m256>(mask)) != 0;
}
#endif
#endif

#ifdef JAXFIX_SIMD
// The mask of as many floats as there are doubles in a register.
JAXFIX_INLINE bool any(Like<int32_t, Doubles> mask) {
#ifdef __AVX512F__
  return _mm256_movemask_ps(bit_cast<__m256>(mask)) != 0;
#elif defined(JAXFIX_NEON)
  return bit_cast<uint64_t>(mask) != 0;
#else
  return _mm_movemask_ps(bit_cast<__m128>(mask)) != 0;
#endif
}
#endif

// The top bit of each lane, from the first lane up.
JAXFIX_INLINE uint32_t top_bits(Native<uint64_t> v) {
#if !defined(JAXFIX_SIMD)
  return static_cast<uint32_t>(v >> 63);
#elif defined(JAXFIX_NEON)
  return static_cast<uint32_t>(v[0] >> 63 | v[1] >> 63 << 1);
#elif defined(__AVX512F__)
  return _mm512_cmplt_epi64_mask(bit_cast<__m512i>(v), __m512i{});
#else
  return _mm256_movemask_pd(bit_cast<__m256d>(v));
#endif
}

template <class V>
inline constexpr Element<Bits<V>> kSignBit = Element<Bits<V>>{1} << (8 * sizeof(Element<V>) - 1);

template <class V>
JAXFIX_INLINE V abs(V x) {
  if constexpr (std::is_same_v<V, float>) {
    return ::fabsf(x);
  } else if constexpr (std::is_same_v<V, double>) {
    return ::fabs(x);
  } else {
    return bit_cast<V>(to_bits(x) & ~kSignBit<V>);
  }
}

template <class V>
JAXFIX_INLINE V copysign(V magnitude, V sign) {
  return bit_cast<V>((to_bits(magnitude) & ~kSignBit<V>) | (to_bits(sign) & kSignBit<V>));
}

// These return b where either is NaN.
template <class V>
JAXFIX_INLINE V max(V a, V b) {
  return a > b ? a : b;
}
template <class V>
JAXFIX_INLINE V min(V a, V b) {
  return a < b ? a : b;
}

}  // namespace jaxfix
