#include "core/ops/remainder.h"
#include "cuda/platform/packs.cuh"

namespace jaxfix::cuda {
namespace {

constexpr int kThreads = 128;

// `divisor_at(i)` gives the Divisor for item i.
template <Division kDivision, class T, class DivisorAt>
__device__ __forceinline__ void divide_pack(const RemainderCall& call, int64_t first,
                                            const Pack<T>& x, DivisorAt divisor_at) {
  constexpr int kSize = Pack<T>::kSize;
  Wide<T> dividends[kSize];
  Divisor<Wide<T>> divisors[kSize];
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

template <class T, Division kDivision>
__global__ void __launch_bounds__(kThreads)
    remainder_by_array(const __grid_constant__ RemainderCall call) {
  const int64_t first = grid_thread() * Pack<T>::kSize;
  if (first >= call.count) return;
  const Pack<T> x = load_pack<T>(call.dividend, first, call.count);
  const Pack<T> y = load_pack<T>(call.divisor, first, call.count);
  divide_pack<kDivision>(call, first, x, [&](int i) { return Divisor<Wide<T>>(widen(y.item[i])); });
}

// Enough to spread the cost of inverting the divisor, and to keep memory busy.
constexpr int kPacksPerThread = 2;

template <class T, Division kDivision>
__global__ void __launch_bounds__(kThreads)
    remainder_by_scalar(const __grid_constant__ RemainderCall call) {
  constexpr int kStride = kThreads * Pack<T>::kSize;
  const int64_t first =
      int64_t{blockIdx.x} * kPacksPerThread * kStride + threadIdx.x * Pack<T>::kSize;
  Pack<T> x[kPacksPerThread];
#pragma unroll
  for (int i = 0; i < kPacksPerThread; ++i) {
    x[i] = load_pack<T>(call.dividend, first + i * kStride, call.count);
  }
  const Divisor<Wide<T>> divisor(widen(*call.divisor.as<T>()));
#pragma unroll
  for (int i = 0; i < kPacksPerThread; ++i) {
    divide_pack<kDivision>(call, first + i * kStride, x[i], [&](int) { return divisor; });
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

}  // namespace jaxfix::cuda
