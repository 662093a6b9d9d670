// The functions of core/special/, by element, by pack or from a table.
#include "core/special/in_pairs.h"
#include "cuda/elementwise/stages.h"
#include "cuda/platform/packs.cuh"

namespace jaxfix::cuda {
namespace {

using special::Digamma;
using special::Trigamma;

template <class T>
__device__ __forceinline__ Pack<T> load_whole_pack(const void* array, int64_t pack) {
  return bit_cast<Pack<T>>(__ldg(static_cast<const uint4*>(array) + pack));
}

template <class T>
__device__ __forceinline__ void store_whole_pack(void* array, int64_t pack, const Pack<T>& value) {
  static_cast<uint4*>(array)[pack] = bit_cast<uint4>(value);
}

template <template <class> class Function, class T, bool kInPairs>
__global__ void __launch_bounds__(kSpecialThreads) unary_by_element(const UnaryCall call) {
  const int64_t i = grid_thread();
  if (i >= call.count) return;
  const T x = static_cast<const T*>(call.x)[i];
  if constexpr (kInPairs) {
    static_cast<T*>(call.out)[i] = special::evaluate_in_pairs<Function>(x);
  } else {
    static_cast<T*>(call.out)[i] = special::evaluate<Function>(x);
  }
}

// The elements after the last whole pack.
template <class T, class Evaluate>
__device__ __forceinline__ void finish_tail(const UnaryCall& call, Evaluate evaluate) {
  if (blockIdx.x == 0 && threadIdx.x < call.count % Pack<T>::kSize) {
    const int64_t i = call.count - 1 - threadIdx.x;
    static_cast<T*>(call.out)[i] = evaluate(static_cast<const T*>(call.x)[i]);
  }
}

template <template <class> class Function, bool kInPairs, bool kAnyNegative, class T>
__device__ __forceinline__ Pack<T> estimate_pack(const Pack<T>& x) {
  Pack<T> y;
#pragma unroll
  for (int i = 0; i < Pack<T>::kSize; ++i) {
    if constexpr (kInPairs) {
      y.item[i] = special::estimate_in_pairs<Function, kAnyNegative>(x.item[i]);
    } else {
      y.item[i] = Function<T>::template estimate<kAnyNegative>(double{x.item[i]});
    }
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

// Zeros and NaNs come in crowds, and are too cheap to come back for. Gives whether `y` is complete.
template <template <class> class Function, class T>
__device__ __forceinline__ bool fill_in_zeros(const Pack<T>& x, Pack<T>& y) {
  bool complete = true;
#pragma unroll
  for (int i = 0; i < Pack<T>::kSize; ++i) {
    if (x.item[i] == 0) y.item[i] = Function<T>::at_zero(x.item[i]);
    complete &= y.item[i] == y.item[i] || x.item[i] != x.item[i];
  }
  return complete;
}

// For an item that pairs of floats left in doubt. Few lanes have one, so each picks its own side.
template <template <class> class Function, class T>
__device__ __forceinline__ T settle_in_float64(T x) {
  return to_bits(x) & kSignBit<T> ? special::evaluate<Function>(x)
                                  : special::evaluate<Function, /*kAnyNegative=*/false>(x);
}

// The rare work, kept out of the main loop so that it spills no registers there: the tail, and pack
// `first + i * kSpecialThreads` for each set bit i of `unresolved`. Which of its items had no
// estimate shows as a NaN in the result, as a bit for each would cost the main loop instructions.
template <template <class> class Function, class T, bool kInPairs>
__device__ __noinline__ void finish_packs(const UnaryCall call, int64_t first,
                                          uint32_t unresolved) {
  const T* x = static_cast<const T*>(call.x);
  T* out = static_cast<T*>(call.out);
  for (; unresolved != 0; unresolved &= unresolved - 1) {
    const int64_t start = (first + (__ffs(unresolved) - 1) * kSpecialThreads) * Pack<T>::kSize;
    const Pack<T> own = *reinterpret_cast<const Pack<T>*>(x + start);
    Pack<T> y = *reinterpret_cast<const Pack<T>*>(out + start);
    uint32_t items = 0;
#pragma unroll
    for (int i = 0; i < Pack<T>::kSize; ++i)
      items |= (y.item[i] != y.item[i] && own.item[i] == own.item[i]) << i;
    // Lanes take their turns together, whichever items they lack.
    for (; items != 0; items &= items - 1) {
      const int at = __ffs(items) - 1;
      T item = own.item[0];
#pragma unroll
      for (int i = 1; i < Pack<T>::kSize; ++i) item = i == at ? own.item[i] : item;
      item = kInPairs ? settle_in_float64<Function>(item) : Function<T>::resolve(item);
#pragma unroll
      for (int i = 0; i < Pack<T>::kSize; ++i) y.item[i] = i == at ? item : y.item[i];
    }
    store_whole_pack(out + start, 0, y);
  }
  finish_tail<T>(call, [](T item) { return special::evaluate<Function>(item); });
}

template <template <class> class Function, class T, bool kInPairs>
__global__ void __launch_bounds__(kSpecialThreads, kSpecialBlocks)
    unary_by_pack(const UnaryCall call) {
  const int64_t first = int64_t{blockIdx.x} * kSpecialPacks * kSpecialThreads + threadIdx.x;
  const int64_t packs = call.count / Pack<T>::kSize;
  if (first >= packs) return;
  const int span = static_cast<int>(::min(packs - first, int64_t{kSpecialPacks * kSpecialThreads}));

  uint32_t unresolved = 0;
  Pack<T> next = load_whole_pack<T>(call.x, first);
#pragma unroll 1
  for (int offset = 0; offset < span; offset += kSpecialThreads) {
    const Pack<T> x = next;
    if (offset + kSpecialThreads < span)
      next = load_whole_pack<T>(call.x, first + offset + kSpecialThreads);
    Pack<T> y = warp_has_negative(x) ? estimate_pack<Function, kInPairs, true>(x)
                                     : estimate_pack<Function, kInPairs, false>(x);
    bool any_nan = false;
#pragma unroll
    for (T item : y.item) any_nan |= item != item;
    if (JAXFIX_RARELY(any_nan) && !fill_in_zeros<Function>(x, y))
      unresolved |= 1u << offset / kSpecialThreads;
    store_whole_pack(call.out, first + offset, y);
  }
  if (unresolved != 0 || blockIdx.x == 0)
    finish_packs<Function, T, kInPairs>(call, first, unresolved);
}

// Every value of a 16-bit function. Each call fills the table before reading it, so that nothing
// is initialised lazily; calls on other streams can only write the values that it already holds.
template <template <class> class Function, class T>
__device__ uint4 value_table[kTableBytes / sizeof(uint4)];

template <template <class> class Function, class T>
__global__ void __launch_bounds__(kSpecialThreads) unary_fill_table() {
  const auto bits = static_cast<uint16_t>(grid_thread());
  reinterpret_cast<T*>(value_table<Function, T>)[bits] = Function<T>::resolve(T{bits});
}

template <template <class> class Function, class T>
__global__ void __launch_bounds__(kSpecialThreads) unary_by_table(const UnaryCall call) {
  const T* table = reinterpret_cast<const T*>(value_table<Function, T>);
  finish_tail<T>(call, [&](T x) { return table[x.bits]; });

  const auto store_values = [&](int64_t pack, Pack<T> x) {
#pragma unroll
    for (T& item : x.item) item = table[item.bits];
    store_whole_pack(call.out, pack, x);
  };
  const int64_t packs = call.count / Pack<T>::kSize, stride = int64_t{gridDim.x} * blockDim.x;
  int64_t first = grid_thread();
  for (; first + (kTablePacksInFlight - 1) * stride < packs;
       first += kTablePacksInFlight * stride) {
    Pack<T> x[kTablePacksInFlight];
#pragma unroll
    for (int i = 0; i < kTablePacksInFlight; ++i)
      x[i] = load_whole_pack<T>(call.x, first + i * stride);
#pragma unroll
    for (int i = 0; i < kTablePacksInFlight; ++i) store_values(first + i * stride, x[i]);
  }
  for (; first < packs; first += stride) store_values(first, load_whole_pack<T>(call.x, first));
}

// Launches whichever of two kernels computes `function`.
template <class Kernel, class... Arguments>
void launch_for(SpecialFunction function, Kernel digamma, Kernel trigamma, const Context& context,
                const Grid& grid, const Arguments&... arguments) {
  launch(context, function == SpecialFunction::kDigamma ? digamma : trigamma, grid, arguments...);
}

// Like dispatch_float, for only the 16-bit types or only the others.
template <bool kNarrow, class Visit>
void dispatch_width(DType dtype, Visit visit) {
  dispatch_float(dtype, [&](auto element) {
    if constexpr ((sizeof(element) == 2) == kNarrow) {
      visit(element);
    } else {
      throw std::logic_error("the route does not take this dtype");
    }
  });
}

}  // namespace

void evaluate_elements(const Context& context, const Grid& grid, Arithmetic arithmetic,
                       SpecialFunction function, const UnaryCall& call) {
  dispatch_float(call.dtype, [&](auto element) {
    using T = decltype(element);
    dispatch_arithmetic(element, arithmetic, [&](auto in_float32) {
      constexpr bool kInPairs = decltype(in_float32)::value;
      launch_for(function, unary_by_element<Digamma, T, kInPairs>,
                 unary_by_element<Trigamma, T, kInPairs>, context, grid, call);
    });
  });
}

void evaluate_packs(const Context& context, const Grid& grid, Arithmetic arithmetic,
                    SpecialFunction function, const UnaryCall& call) {
  dispatch_width<false>(call.dtype, [&](auto element) {
    using T = decltype(element);
    dispatch_arithmetic(element, arithmetic, [&](auto in_float32) {
      constexpr bool kInPairs = decltype(in_float32)::value;
      launch_for(function, unary_by_pack<Digamma, T, kInPairs>,
                 unary_by_pack<Trigamma, T, kInPairs>, context, grid, call);
    });
  });
}

FilledTable fill_table(const Context& context, const Grid& grid, SpecialFunction function,
                       DType dtype) {
  dispatch_width<true>(dtype, [&](auto element) {
    using T = decltype(element);
    launch_for(function, unary_fill_table<Digamma, T>, unary_fill_table<Trigamma, T>, context,
               grid);
  });
  return {function, dtype};
}

void read_table(const Context& context, const Grid& grid, const FilledTable& table,
                const UnaryCall& call) {
  dispatch_width<true>(table.dtype, [&](auto element) {
    using T = decltype(element);
    launch_for(table.function, unary_by_table<Digamma, T>, unary_by_table<Trigamma, T>, context,
               grid, call);
  });
}

}  // namespace jaxfix::cuda
