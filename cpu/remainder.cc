#include "core/remainder.h"

#include "cpu/elementwise.h"

namespace jaxfix {
namespace {

// Floats are reduced as doubles. Integer loops are left to the compiler to vectorise.
template <class T>
using LanesFor = std::conditional_t<std::is_integral_v<T>, T, Like<T, Native<double>>>;

// `divisor_at(i, V{})` gives the Divisor<V> for element i.
template <Division kDivision, class T, class DivisorAt>
void divide_block(int size, const T* __restrict x, DivisorAt divisor_at, T* __restrict quotient,
                  T* __restrict remainder) {
  for_each_vector<LanesFor<T>>(size, [&](int i, auto lanes) __attribute__((always_inline)) {
    const auto result =
        divisor_at(i, lanes).template divide<kDivision>(load<decltype(lanes)>(x + i));
    if constexpr (wants_quotient(kDivision)) store(quotient + i, result.quotient);
    if constexpr (wants_remainder(kDivision)) store(remainder + i, result.remainder);
  });
}

template <class T, Division kDivision>
void divide_all(const Context& context, const RemainderCall& call) {
  using W = Wide<T>;
  for_each_block(context, call.count, [&](int64_t first, int size) {
    const InputBlock<T> x(call.dividend, first, size);
    OutputBlock<T> quotient(call.quotient, first, size), remainder(call.remainder, first, size);
    const auto run = [&](auto divisor_at) {
      divide_block<kDivision>(size, x.data(), divisor_at, quotient.data(), remainder.data());
    };
    if (call.divisor.rows.is_constant()) {
      const W y = widen(*call.divisor.as<T>());
      run([scalar = Divisor<W>(y), vector = Divisor<LanesFor<W>>(splat<LanesFor<W>>(y))](
              int, auto lanes) {
        if constexpr (kLaneCount<decltype(lanes)> == 1) {
          return scalar;
        } else {
          return vector;
        }
      });
    } else {
      const InputBlock<T> y(call.divisor, first, size);
      run([y = y.data()](int i, auto lanes) {
        return Divisor<decltype(lanes)>(load<decltype(lanes)>(y + i));
      });
    }
  });
}

}  // namespace

void remainder(const Context& context, const RemainderCall& call) {
  dispatch_division(call, [&](auto element, auto division) {
    divide_all<decltype(element), division()>(context, call);
  });
}

}  // namespace jaxfix
