// The element types, their conversions, and the one dispatch from a run-time dtype to a template.
#pragma once

#include <stdexcept>

#include "core/base/lanes.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace jaxfix {

struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// An element of rows that may have a mask. Code for any other element is compiled without one.
template <class T>
struct Masked {
  T value;
};

template <class T>
struct StoredType {
  using Type = T;
};
template <class T>
struct StoredType<Masked<T>> : StoredType<T> {};
template <class T>
using Stored = typename StoredType<T>::Type;

template <class T>
inline constexpr bool kIsMasked = !std::is_same_v<T, Stored<T>>;

// The type that holds every value of T and has arithmetic.
template <class T>
using Wide = std::conditional_t<std::is_class_v<Stored<T>>, float, Stored<T>>;

template <class T>
inline constexpr bool kIsFloat = std::is_floating_point_v<Wide<T>>;

template <class T>
inline constexpr T kInfinity = static_cast<T>(__builtin_huge_val());
template <class T>
inline constexpr T kNaN = static_cast<T>(__builtin_nan(""));

template <class T>
JAXFIX_INLINE T widen(T x) {
  return x;
}

JAXFIX_INLINE float widen(BFloat16 x) { return bit_cast<float>(uint32_t{x.bits} << 16); }

JAXFIX_INLINE float widen(Float16 x) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(x.bits));
#else
  const uint32_t magnitude = x.bits & 0x7fffu;
  const uint32_t rebiased = (magnitude << 13) + (magnitude >= 0x7c00u ? 224u << 23 : 112u << 23);
  const uint32_t subnormal = to_bits(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24f);
  return bit_cast<float>((magnitude < 0x400u ? subnormal : rebiased) | (x.bits & 0x8000u) << 16);
#endif
}

template <class T>
JAXFIX_INLINE Wide<T> widen(Masked<T> x) {
  return widen(x.value);
}

// Rounds to the nearest T, ties to even.
template <class T>
JAXFIX_INLINE T narrow(Wide<T> x) {
  if constexpr (kIsMasked<T>) {
    return {narrow<Stored<T>>(x)};
  } else if constexpr (std::is_same_v<T, BFloat16>) {
#ifdef __CUDA_ARCH__
    return {__bfloat16_as_ushort(__float2bfloat16_rn(x))};
#else
    const uint32_t bits = to_bits(x);
    return {static_cast<uint16_t>(x != x ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16)};
#endif
  } else if constexpr (std::is_same_v<T, Float16>) {
#ifdef __CUDA_ARCH__
    return {__half_as_ushort(__float2half_rn(x))};
#else
    const uint32_t bits = to_bits(abs(x));
    const uint32_t normal = (bits - (112u << 23) + 0xfffu + (bits >> 13 & 1)) >> 13;
    const uint32_t subnormal = to_bits(abs(x) + 0.5f) - to_bits(0.5f);  // 0.5's ULP is 2^-24.
    const uint32_t finite = abs(x) < 0x1p-14f ? subnormal : min(normal, 0x7c00u);
    return {static_cast<uint16_t>((x != x ? 0x7e00u : finite) | (to_bits(x) >> 16 & 0x8000u))};
#endif
  } else {
    return x;
  }
}

enum class DType { kF16, kBF16, kF32, kF64, kS8, kS16, kS32, kS64, kU8, kU16, kU32, kU64 };

// Calls `visit` with a value of the C++ type that `dtype` names.
template <class Visit>
void dispatch_float(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::kF16:
      return visit(Float16{});
    case DType::kBF16:
      return visit(BFloat16{});
    case DType::kF32:
      return visit(float{});
    case DType::kF64:
      return visit(double{});
    default:
      throw std::invalid_argument("expected float16, bfloat16, float32 or float64");
  }
}

template <class Visit>
void dispatch_real(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::kS8:
      return visit(int8_t{});
    case DType::kS16:
      return visit(int16_t{});
    case DType::kS32:
      return visit(int32_t{});
    case DType::kS64:
      return visit(int64_t{});
    case DType::kU8:
      return visit(uint8_t{});
    case DType::kU16:
      return visit(uint16_t{});
    case DType::kU32:
      return visit(uint32_t{});
    case DType::kU64:
      return visit(uint64_t{});
    default:
      return dispatch_float(dtype, visit);
  }
}

}  // namespace jaxfix
