#include "core/ops/polygamma.h"
#include "core/special/polygamma.h"
#include "cuda/platform/packs.cuh"

namespace jaxfix::cuda {
namespace {

using special::Digamma;
using special::Trigamma;

// A block stays until its slowest warp is done, so small ones lose less to a rare slow path.
constexpr int kThreads = 64;
// Resident blocks, which keep the rare slow paths from claiming registers that the fast one lacks.
constexpr int kResidentBlocks = 16;
// Packs for each thread of a large call, each loaded while the one before it is computed.
constexpr int kPacksPerThread = 8;

template <class T>
__device__ __forceinline__ Pack<T> load_whole_pack(const void* array, int64_t pack) {
  return bit_cast<Pack<T>>(__ldg(static_cast<const uint4*>(array) + pack));
}

template <class T>
__device__ __forceinline__ void store_whole_pack(void* array, int64_t pack, const Pack<T>& value) {
  static_cast<uint4*>(array)[pack] = bit_cast<uint4>(value);
}

// Small or unaligned calls: an element to a thread.
template <template <class> class Function, class T>
__global__ void __launch_bounds__(kThreads) unary_by_element(const UnaryCall call) {
  const int64_t i = grid_thread();
  if (i >= call.count) return;
  static_cast<T*>(call.out)[i] = special::evaluate<Function>(static_cast<const T*>(call.x)[i]);
}

// The elements after the last whole pack.
template <class T, class Evaluate>
__device__ __forceinline__ void finish_tail(const UnaryCall& call, Evaluate evaluate) {
  if (blockIdx.x == 0 && threadIdx.x < call.count % Pack<T>::kSize) {
    const int64_t i = call.count - 1 - threadIdx.x;
    static_cast<T*>(call.out)[i] = evaluate(static_cast<const T*>(call.x)[i]);
  }
}

template <template <class> class Function, bool kAnyNegative, class T>
__device__ __forceinline__ Pack<T> estimate_pack(const Pack<T>& x) {
  Pack<T> y;
#pragma unroll
  for (int i = 0; i < Pack<T>::kSize; ++i) {
    y.item[i] = Function<T>::template estimate<kAnyNegative>(double{x.item[i]});
  }
  return y;
}

// The whole warp takes one side, as a split warp would pay for both.
template <class T>
__device__ __forceinline__ bool warp_has_negative(const Pack<T>& x) {
  Bits<T> signs = 0;
#pragma unroll
  for (T item : x.item) signs |= to_bits(item);
  return __any_sync(__activemask(), (signs & kSignBit<T>) != 0);
}

// The rare work, kept out of the main loop so that it spills no registers there: the tail, and the
// NaNs in pack `first + i * kThreads` of the result for each set bit i of `unresolved`.
template <template <class> class Function, class T>
__device__ __noinline__ void finish_packs(const UnaryCall call, int64_t first,
                                          uint32_t unresolved) {
  const T* x = static_cast<const T*>(call.x);
  T* out = static_cast<T*>(call.out);
  for (; unresolved != 0; unresolved &= unresolved - 1) {
    const int64_t start = (first + (__ffs(unresolved) - 1) * kThreads) * Pack<T>::kSize;
#pragma unroll 1
    for (int64_t i = start; i < start + Pack<T>::kSize; ++i) {
      if (out[i] != out[i]) out[i] = Function<T>::resolve(x[i]);
    }
  }
  finish_tail<T>(call, [](T item) { return special::evaluate<Function>(item); });
}

template <template <class> class Function, class T>
__global__ void __launch_bounds__(kThreads, kResidentBlocks) unary_by_pack(const UnaryCall call) {
  const int64_t first = int64_t{blockIdx.x} * kPacksPerThread * kThreads + threadIdx.x;
  const int64_t packs = call.count / Pack<T>::kSize;
  if (first >= packs) return;
  const int span = static_cast<int>(::min(packs - first, int64_t{kPacksPerThread * kThreads}));

  uint32_t unresolved = 0;
  Pack<T> next = load_whole_pack<T>(call.x, first);
#pragma unroll 1
  for (int offset = 0; offset < span; offset += kThreads) {
    const Pack<T> x = next;
    if (offset + kThreads < span) next = load_whole_pack<T>(call.x, first + offset + kThreads);
    const Pack<T> y =
        warp_has_negative(x) ? estimate_pack<Function, true>(x) : estimate_pack<Function, false>(x);
    bool any_nan = false;
#pragma unroll
    for (T item : y.item) any_nan |= item != item;
    if (any_nan) unresolved |= 1u << offset / kThreads;
    store_whole_pack(call.out, first + offset, y);
  }
  if (unresolved != 0 || blockIdx.x == 0) finish_packs<Function, T>(call, first, unresolved);
}

// Every value of a 16-bit function. Each call fills the table before reading it, so that nothing
// is initialised lazily; calls on other streams can only write the values that it already holds.
constexpr int kTableSize = 1 << 16;
constexpr int kTableBytes = kTableSize * sizeof(uint16_t);
template <template <class> class Function, class T>
__device__ uint4 value_table[kTableBytes / sizeof(uint4)];

template <template <class> class Function, class T>
__global__ void __launch_bounds__(kThreads) unary_fill_table() {
  const auto bits = static_cast<uint16_t>(grid_thread());
  reinterpret_cast<T*>(value_table<Function, T>)[bits] = Function<T>::resolve(T{bits});
}

// A table in shared memory leaves room for one block, which must keep the memory busy alone.
constexpr int kTableThreads = 1024;
constexpr int kPacksInFlight = 4;

template <template <class> class Function, class T, bool kShared>
__global__ void __launch_bounds__(kTableThreads) unary_by_table(const UnaryCall call) {
  uint4* shared_table = dynamic_shared<uint4>();
  if constexpr (kShared) {
#pragma unroll
    for (int i = 0; i < kTableBytes / int{sizeof(uint4)}; i += kTableThreads) {
      shared_table[i + threadIdx.x] = value_table<Function, T>[i + threadIdx.x];
    }
    __syncthreads();
  }
  const T* table = reinterpret_cast<const T*>(kShared ? shared_table : value_table<Function, T>);
  finish_tail<T>(call, [&](T x) { return table[x.bits]; });

  const auto store_values = [&](int64_t pack, Pack<T> x) {
#pragma unroll
    for (T& item : x.item) item = table[item.bits];
    store_whole_pack(call.out, pack, x);
  };
  const int64_t packs = call.count / Pack<T>::kSize, stride = int64_t{gridDim.x} * blockDim.x;
  int64_t first = grid_thread();
  for (; first + (kPacksInFlight - 1) * stride < packs; first += kPacksInFlight * stride) {
    Pack<T> x[kPacksInFlight];
#pragma unroll
    for (int i = 0; i < kPacksInFlight; ++i) x[i] = load_whole_pack<T>(call.x, first + i * stride);
#pragma unroll
    for (int i = 0; i < kPacksInFlight; ++i) store_values(first + i * stride, x[i]);
  }
  for (; first < packs; first += stride) store_values(first, load_whole_pack<T>(call.x, first));
}

// Below this, packs would leave multiprocessors idle, and a table costs more than it saves.
constexpr int64_t kFewElements = 1 << 18;
// From here, copying the table to every multiprocessor pays.
constexpr int64_t kManyElements = 1 << 22;

template <template <class> class Function, class T>
void launch_unary(const Context& context, const UnaryCall& call) {
  const bool aligned = (bit_cast<uintptr_t>(call.x) | bit_cast<uintptr_t>(call.out)) % 16 == 0;
  const int64_t packs = call.count / Pack<T>::kSize;
  if (call.count <= kFewElements || !aligned) {
    launch(context, unary_by_element<Function, T>, {ceil_div(call.count, kThreads), kThreads},
           call);
  } else if constexpr (sizeof(T) > 2) {
    launch(context, unary_by_pack<Function, T>,
           {ceil_div(packs, kPacksPerThread * kThreads), kThreads}, call);
  } else {
    launch(context, unary_fill_table<Function, T>, {kTableSize / kThreads, kThreads});
    if (call.count >= kManyElements &&
        device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) >= kTableBytes) {
      launch(context, unary_by_table<Function, T, true>,
             {multiprocessors(), kTableThreads, kTableBytes}, call);
    } else {
      launch(context, unary_by_table<Function, T, false>,
             {ceil_div(packs, kPacksInFlight * kThreads), kThreads}, call);
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    polygamma_by_element(const __grid_constant__ PolygammaCall call) {
  const int64_t i = grid_thread();
  if (i >= call.count) return;
  const int32_t order = call.order.as<int32_t>()[call.order.rows(i)];
  static_cast<T*>(call.out)[i] = special::polygamma(order, call.x.as<T>()[call.x.rows(i)]);
}

}  // namespace

void digamma(const Context& context, const UnaryCall& call) {
  dispatch_float(call.dtype,
                 [&](auto element) { launch_unary<Digamma, decltype(element)>(context, call); });
}

void trigamma(const Context& context, const UnaryCall& call) {
  dispatch_float(call.dtype,
                 [&](auto element) { launch_unary<Trigamma, decltype(element)>(context, call); });
}

void polygamma(const Context& context, const PolygammaCall& call) {
  dispatch_float(call.dtype, [&](auto element) {
    launch(context, polygamma_by_element<decltype(element)>,
           {ceil_div(call.count, kThreads), kThreads}, call);
  });
}

}  // namespace jaxfix::cuda
