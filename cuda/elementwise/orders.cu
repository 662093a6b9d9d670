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

// A thread's elements lie a block apart. Returns a bit for each that is left in doubt.
template <class T>
__device__ __forceinline__ uint32_t estimate_all(int order, const T* x, T* out, int count) {
  const special::OneOrder<T> function(order);
  uint32_t doubts = 0;
  T next = x[0];
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    const T own = next;
    if (i + 1 < count) next = x[(i + 1) * kSpecialThreads];
    bool certain;
    out[i * kSpecialThreads] = function.estimate(own, certain);
    if (!certain) doubts |= 1u << i;
  }
  return doubts;
}

template <class T>
__global__ void __launch_bounds__(kSpecialThreads, kOneOrderBlocks)
    polygamma_of_one_order(const __grid_constant__ PolygammaCall call) {
  const int64_t first = int64_t{blockIdx.x} * kElementsOfOneOrder * kSpecialThreads + threadIdx.x;
  if (first >= call.count) return;
  const int count =
      min<int64_t>(ceil_div(call.count - first, kSpecialThreads), kElementsOfOneOrder);
  const T* x = call.x.as<T>() + first;
  T* out = static_cast<T*>(call.out) + first;
  // One load at a time would leave memory idle, so the block starts to fetch all its elements.
  prefetch(call.x.as<T>() + min(first + threadIdx.x * (kElementsOfOneOrder - 1), call.count - 1));
  const int32_t order = *call.order.as<int32_t>();
  uint32_t doubts = (1u << count) - 1;
  if (order == 2) {  // The usual one, whose powers need no loop.
    doubts = estimate_all(2, x, out, count);
  } else if (order > 2 && order <= special::kMaxOrder) {
    doubts = estimate_all(order, x, out, count);
  }
  for (; doubts != 0; doubts &= doubts - 1) {
    const int at = (__ffs(doubts) - 1) * kSpecialThreads;
    out[at] = special::polygamma(order, x[at]);
  }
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
