#include "core/ops/remainder.h"

#include "cpu/elementwise/division.h"
#include "cpu/elementwise/plan.h"

namespace jaxfix::cpu {
namespace {

template <class T, Division kDivision>
void divide_all(const Context& context, DivisionRoute route, const RemainderCall& call) {
  using W = Wide<T>;
  for_each_block(context, call.count, [&](int64_t first, int size) {
    const InputBlock<T> x(call.dividend, first, size);
    OutputBlock<T> quotient(call.quotient, first, size), remainder(call.remainder, first, size);
    const auto run = [&](auto divisor_at) {
      divide_block<kDivision>(size, x.data(), divisor_at, quotient.data(), remainder.data());
    };
    if (route == DivisionRoute::kByScalar) {
      run(ScalarDivisor<W>(widen(*call.divisor.as<T>())));
    } else {
      const InputBlock<T> y(call.divisor, first, size);
      run(ArrayDivisor<W>{y.data()});
    }
  });
}

}  // namespace

void remainder(const Context& context, const RemainderCall& call) {
  const DivisionRoute route = plan_division(context, call).route;
  dispatch_division(call, [&](auto element, auto division) {
    divide_all<decltype(element), division()>(context, route, call);
  });
}

}  // namespace jaxfix::cpu
