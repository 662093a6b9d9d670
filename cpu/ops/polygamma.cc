#include "core/special/polygamma.h"

#include <numeric>
#include <vector>

#include "core/ops/polygamma.h"
#include "cpu/elementwise/blocks.h"

namespace jaxfix::cpu {
namespace {

using special::Digamma;
using special::Trigamma;

template <class T>
using LanesFor = Like<T, Native<double>>;

// Every value of a 16-bit function, computed on first use.
template <template <class> class Function, class T>
const T* value_table() {
  static const std::vector<T> table = [] {
    std::vector<T> values(1 << 16);
    for (size_t bits = 0; bits < values.size(); ++bits) {
      values[bits] = Function<T>::resolve(T{static_cast<uint16_t>(bits)});
    }
    return values;
  }();
  return table.data();
}

template <template <class> class Function, bool kAnyNegative, class T>
void estimate_block(int size, const T* __restrict x, T* __restrict out) {
  for_each_vector<LanesFor<T>>(size, [&](int i, auto lanes) __attribute__((always_inline)) {
    const auto wide = convert<double>(load<decltype(lanes)>(x + i));
    store(out + i, Function<T>::template estimate<kAnyNegative>(wide));
  });
}

// A branch-free search, which the compiler can vectorise.
template <class T, class Predicate>
bool holds_for_any(int size, const T* values, Predicate predicate) {
  Element<Bits<T>> found = 0;
  for (int i = 0; i < size; ++i) found |= predicate(values[i]) ? ~decltype(found){0} : 0;
  return found != 0;
}

template <template <class> class Function, class T>
void unary_block(int size, const T* x, T* out) {
  if constexpr (sizeof(T) == 2) {
    const T* table = value_table<Function, T>();
    for (int i = 0; i < size; ++i) out[i] = table[x[i].bits];
  } else {
    if (holds_for_any(size, x, [](T value) { return value < 0; })) {
      estimate_block<Function, true>(size, x, out);
    } else {
      estimate_block<Function, false>(size, x, out);
    }
    if (!holds_for_any(size, out, [](T value) { return value != value; })) return;
    for (int i = 0; i < size; ++i) {
      if (out[i] != out[i]) out[i] = Function<T>::resolve(x[i]);
    }
  }
}

template <template <class> class Function>
void unary(const Context& context, const UnaryCall& call) {
  dispatch_float(call.dtype, [&](auto element) {
    using T = decltype(element);
    for_each_block(context, call.count, [&](int64_t first, int size) {
      unary_block<Function>(size, static_cast<const T*>(call.x) + first,
                            static_cast<T*>(call.out) + first);
    });
  });
}

template <class T>
void polygamma_of_one_order(int order, int size, const T* x, T* out) {
  if (order == 0) return unary_block<Digamma>(size, x, out);
  if (order == 1) return unary_block<Trigamma>(size, x, out);
  if (order < 0 || order > special::kMaxOrder) {
    std::fill_n(out, size, narrow<T>(kNaN<Wide<T>>));
    return;
  }
  double values[kBlock];
  for (int i = 0; i < size; ++i) values[i] = widen(x[i]);
  for_each_vector<Native<double>>(size, [&](int i, auto lanes) {
    store(values + i, special::higher_polygamma<T>(order, load<decltype(lanes)>(values + i)));
  });
  for (int i = 0; i < size; ++i) out[i] = special::round_once<T>(values[i]);
}

// The lanes of a vector share an order, so the block is sorted by order first.
template <class T>
void polygamma_block(int size, const int32_t* orders, const Wide<T>* x, T* out) {
  constexpr uint32_t kInvalid = special::kMaxOrder + 1;
  const auto bucket = [&](int i) { return std::min(static_cast<uint32_t>(orders[i]), kInvalid); };
  T arguments[kBlock], results[kBlock];
  if (std::equal(orders + 1, orders + size, orders)) {
    for (int i = 0; i < size; ++i) arguments[i] = narrow<T>(x[i]);
    return polygamma_of_one_order(orders[0], size, arguments, out);
  }

  int starts[kInvalid + 2] = {}, places[kBlock];
  for (int i = 0; i < size; ++i) places[i] = starts[bucket(i) + 1]++;
  std::partial_sum(std::begin(starts), std::end(starts), starts);
  for (int i = 0; i < size; ++i) {
    places[i] += starts[bucket(i)];
    arguments[places[i]] = narrow<T>(x[i]);
  }
  for (uint32_t order = 0; order <= kInvalid; ++order) {
    const int start = starts[order], length = starts[order + 1] - start;
    if (length > 0) polygamma_of_one_order(order, length, arguments + start, results + start);
  }
  for (int i = 0; i < size; ++i) out[i] = results[places[i]];
}

}  // namespace

void digamma(const Context& context, const UnaryCall& call) { unary<Digamma>(context, call); }

void trigamma(const Context& context, const UnaryCall& call) { unary<Trigamma>(context, call); }

void polygamma(const Context& context, const PolygammaCall& call) {
  dispatch_float(call.dtype, [&](auto element) {
    using T = decltype(element);
    for_each_block(context, call.count, [&](int64_t first, int size) {
      const InputBlock<int32_t> orders(call.order, first, size);
      const InputBlock<T> x(call.x, first, size);
      polygamma_block(size, orders.data(), x.data(), static_cast<T*>(call.out) + first);
    });
  });
}

}  // namespace jaxfix::cpu
