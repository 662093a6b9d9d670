#include "core/ops/polygamma.h"

#include "cpu/elementwise/polygamma.h"

namespace jaxfix::cpu {
namespace {

template <template <class> class Function>
void unary(const Context& context, const UnaryCall& call) {
  dispatch_float(call.dtype, [&](auto element) {
    using T = decltype(element);
    for_each_block(context, call.count, [&](int64_t first, int size) {
      evaluate_block<Function>(size, static_cast<const T*>(call.x) + first,
                               static_cast<T*>(call.out) + first);
    });
  });
}

}  // namespace

void digamma(const Context& context, const UnaryCall& call) {
  unary<special::Digamma>(context, call);
}

void trigamma(const Context& context, const UnaryCall& call) {
  unary<special::Trigamma>(context, call);
}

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
