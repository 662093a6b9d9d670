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

template <class T, Division kDivision, bool kInFloat32, bool kByScalar>
__global__ void __launch_bounds__(kDivisionThreads)
    divide_packs(const __grid_constant__ RemainderCall call) {
  using Divisor = DivisorOf<T, kInFloat32>;
  constexpr int kStride = kDivisionThreads * Pack<T>::kSize;
  const int64_t first =
      int64_t{blockIdx.x} * kDivisionPacks * kStride + threadIdx.x * Pack<T>::kSize;
  if (first >= call.count) return;
  Pack<T> x[kDivisionPacks], y[kDivisionPacks];
#pragma unroll
  for (int i = 0; i < kDivisionPacks; ++i) {
    x[i] = load_pack<T>(call.dividend, first + i * kStride, call.count);
    if constexpr (!kByScalar) y[i] = load_pack<T>(call.divisor, first + i * kStride, call.count);
  }
  const Divisor scalar = kByScalar ? Divisor(widen(*call.divisor.as<T>())) : Divisor(1);
#pragma unroll
  for (int i = 0; i < kDivisionPacks; ++i) {
    divide_pack<kDivision>(call, first + i * kStride, x[i], [&](int j) {
      return kByScalar ? scalar : Divisor(widen(y[i].item[j]));
    });
  }
}

}  // namespace

void divide_all(const Context& context, const DivisionPlan& plan, const RemainderCall& call) {
  dispatch_division(call, [&](auto element, auto division) {
    using T = decltype(element);
    using D = decltype(division);
    dispatch_arithmetic(element, plan.arithmetic.route, [&](auto in_float32) {
      constexpr bool kInFloat32 = decltype(in_float32)::value;
      const bool by_scalar = plan.route.route == DivisionRoute::kByScalar;
      launch(context,
             by_scalar ? divide_packs<T, D::value, kInFloat32, true>
                       : divide_packs<T, D::value, kInFloat32, false>,
             plan.divide, call);
    });
  });
}

}  // namespace jaxfix::cuda
