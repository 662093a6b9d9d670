#include "core/remainder.h"
#include "cuda/elementwise.cuh"

namespace jaxfix {
namespace {

constexpr int kThreads = 256;

// `divisor_at(i)` gives the Divisor for item i.
template <Division kDivision, class T, class DivisorAt>
__device__ __forceinline__ void divide_pack(const RemainderCall& call, int64_t first,
                                            const Pack<T>& x, DivisorAt divisor_at) {
  Pack<T> quotient, remainder;
#pragma unroll
  for (int i = 0; i < Pack<T>::kSize; ++i) {
    const auto result = divisor_at(i).template divide<kDivision>(widen(x.item[i]));
    quotient.item[i] = narrow<T>(result.quotient);
    remainder.item[i] = narrow<T>(result.remainder);
  }
  if constexpr (wants_quotient(kDivision)) store_pack(call.quotient, first, call.count, quotient);
  if constexpr (wants_remainder(kDivision)) {
    store_pack(call.remainder, first, call.count, remainder);
  }
}

template <class T, Division kDivision>
__global__ void __launch_bounds__(kThreads)
    remainder_by_array(const __grid_constant__ RemainderCall call) {
  const int64_t first = grid_thread() * Pack<T>::kSize;
  if (first >= call.count) return;
  const Pack<T> x = load_pack<T>(call.dividend, first, call.count);
  const Pack<T> y = load_pack<T>(call.divisor, first, call.count);
  divide_pack<kDivision>(call, first, x, [&](int i) { return Divisor<Wide<T>>(widen(y.item[i])); });
}

// Enough to spread the cost of inverting the divisor.
constexpr int kPacksPerThread = 4;

template <class T, Division kDivision>
__global__ void __launch_bounds__(kThreads)
    remainder_by_scalar(const __grid_constant__ RemainderCall call) {
  constexpr int kStride = kThreads * Pack<T>::kSize;
  int64_t first = int64_t{blockIdx.x} * kPacksPerThread * kStride + threadIdx.x * Pack<T>::kSize;
  const int64_t end = ::min(call.count, first + kPacksPerThread * kStride);
  if (first >= end) return;
  Pack<T> next = load_pack<T>(call.dividend, first, call.count);
  const Divisor<Wide<T>> divisor(widen(*call.divisor.as<T>()));
#pragma unroll 1
  for (; first < end; first += kStride) {
    const Pack<T> x = next;
    if (first + kStride < end) next = load_pack<T>(call.dividend, first + kStride, call.count);
    divide_pack<kDivision>(call, first, x, [&](int) { return divisor; });
  }
}

template <class T, Division kDivision>
void launch_remainder(const Context& context, const RemainderCall& call) {
  const int64_t blocks = ceil_div(call.count, kThreads * Pack<T>::kSize);
  if (call.divisor.rows.is_constant()) {
    launch(context, remainder_by_scalar<T, kDivision>,
           {ceil_div(blocks, kPacksPerThread), kThreads}, call);
  } else {
    launch(context, remainder_by_array<T, kDivision>, {blocks, kThreads}, call);
  }
}

}  // namespace

void remainder(const Context& context, const RemainderCall& call) {
  dispatch_division(call, [&](auto element, auto division) {
    launch_remainder<decltype(element), decltype(division)::value>(context, call);
  });
}

}  // namespace jaxfix
