// The arithmetic of core/remainder/remainder.h, a pack at a time.
#include "cuda/elementwise/stages.h"
#include "cuda/platform/packs.cuh"

namespace jaxfix::cuda {
namespace {

static_assert(sizeof(Pack<float>) == kPackBytes);

template <class T, bool kInFloat32>
using DivisorOf = std::conditional_t<kInFloat32, FloatDivisor<float, float>, Divisor<Wide<T>>>;

// `divisor_at(i)` gives the divisor for item i.
template <Division kDivision, class T, class DivisorAt>
__device__ __forceinline__ void divide_pack(const RemainderCall& call, int64_t first,
                                            const Pack<T>& x, DivisorAt divisor_at) {
  constexpr int kSize = Pack<T>::kSize;
  Wide<T> dividends[kSize];
  decltype(divisor_at(0)) divisors[kSize];
  Divided<Wide<T>> results[kSize];
  unpack(x, dividends);
#pragma unroll
  for (int i = 0; i < kSize; ++i) divisors[i] = divisor_at(i);
  divide<kDivision>(dividends, divisors, results);
  Pack<T> quotient, remainder;
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    quotient.item[i] = narrow<T>(results[i].quotient);
    remainder.item[i] = narrow<T>(results[i].remainder);
  }
  if constexpr (wants_quotient(kDivision)) store_pack(call.quotient, first, call.count, quotient);
  if constexpr (wants_remainder(kDivision)) {
    store_pack(call.remainder, first, call.count, remainder);
  }
}

template <class T, Division kDivision, bool kInFloat32>
__global__ void __launch_bounds__(kDivisionThreads)
    remainder_by_array(const __grid_constant__ RemainderCall call) {
  const int64_t first = grid_thread() * Pack<T>::kSize;
  if (first >= call.count) return;
  const Pack<T> x = load_pack<T>(call.dividend, first, call.count);
  const Pack<T> y = load_pack<T>(call.divisor, first, call.count);
  divide_pack<kDivision>(call, first, x,
                         [&](int i) { return DivisorOf<T, kInFloat32>(widen(y.item[i])); });
}

template <class T, Division kDivision, bool kInFloat32>
__global__ void __launch_bounds__(kDivisionThreads)
    remainder_by_scalar(const __grid_constant__ RemainderCall call) {
  constexpr int kStride = kDivisionThreads * Pack<T>::kSize;
  const int64_t first =
      int64_t{blockIdx.x} * kPacksPerInverse * kStride + threadIdx.x * Pack<T>::kSize;
  Pack<T> x[kPacksPerInverse];
#pragma unroll
  for (int i = 0; i < kPacksPerInverse; ++i) {
    x[i] = load_pack<T>(call.dividend, first + i * kStride, call.count);
  }
  const DivisorOf<T, kInFloat32> divisor(widen(*call.divisor.as<T>()));
#pragma unroll
  for (int i = 0; i < kPacksPerInverse; ++i) {
    divide_pack<kDivision>(call, first + i * kStride, x[i], [&](int) { return divisor; });
  }
}

}  // namespace

void divide_by_scalar(const Context& context, const Grid& grid, Arithmetic arithmetic,
                      const RemainderCall& call) {
  dispatch_division(call, [&](auto element, auto division) {
    using T = decltype(element);
    using D = decltype(division);
    dispatch_arithmetic(element, arithmetic, [&](auto in_float32) {
      launch(context, remainder_by_scalar<T, D::value, decltype(in_float32)::value>, grid, call);
    });
  });
}

void divide_by_array(const Context& context, const Grid& grid, Arithmetic arithmetic,
                     const RemainderCall& call) {
  dispatch_division(call, [&](auto element, auto division) {
    using T = decltype(element);
    using D = decltype(division);
    dispatch_arithmetic(element, arithmetic, [&](auto in_float32) {
      launch(context, remainder_by_array<T, D::value, decltype(in_float32)::value>, grid, call);
    });
  });
}

}  // namespace jaxfix::cuda
