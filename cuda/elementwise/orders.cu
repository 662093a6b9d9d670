// Polygamma, whose orders only the GPU knows.
#include "core/special/one_order.h"
#include "cuda/elementwise/stages.h"
#include "cuda/platform/launch.cuh"

namespace jaxfix::cuda {
namespace {

template <class T>
__global__ void __launch_bounds__(kSpecialThreads)
    polygamma_by_element(const __grid_constant__ PolygammaCall call) {
  const int64_t i = grid_thread();
  if (i >= call.count) return;
  const int32_t order = call.order.as<int32_t>()[call.order.rows(i)];
  static_cast<T*>(call.out)[i] = special::polygamma(order, call.x.as<T>()[call.x.rows(i)]);
}

template <class T>
__global__ void __launch_bounds__(kSpecialThreads, kSpecialBlocks)
    polygamma_of_one_order(const __grid_constant__ PolygammaCall call) {
  constexpr int kSpan = kElementsOfOneOrder * kSpecialThreads;
  const int64_t first = int64_t{blockIdx.x} * kSpan + threadIdx.x;
  const int span = min<int64_t>(call.count - first, kSpan);
  const T* x = call.x.as<T>() + first;
  T* out = static_cast<T*>(call.out) + first;
  const auto map = [&](auto function) {
    T next = span > 0 ? x[0] : T{};
#pragma unroll 1
    for (int i = 0; i < span; i += kSpecialThreads) {
      const T own = next;
      if (i + kSpecialThreads < span) next = x[i + kSpecialThreads];
      out[i] = function(own);
    }
  };
  const int32_t order = *call.order.as<int32_t>();
  if (order >= 2 && order <= special::kMaxOrder) return map(special::OneOrder<T>(order));
  map([&](T own) { return special::polygamma_out_of_line(order, own); });
}

}  // namespace

void evaluate_orders(const Context& context, const Grid& grid, const PolygammaCall& call) {
  dispatch_float(call.dtype, [&](auto element) {
    launch(context, polygamma_by_element<decltype(element)>, grid, call);
  });
}

void evaluate_one_order(const Context& context, const Grid& grid, const PolygammaCall& call) {
  dispatch_float(call.dtype, [&](auto element) {
    if constexpr (sizeof(element) < 8)
      launch(context, polygamma_of_one_order<decltype(element)>, grid, call);
  });
}

}  // namespace jaxfix::cuda
