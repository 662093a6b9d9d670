// The remainder family, equal to NumPy's bit for bit but where its quotient misses the true floor.
#pragma once

#include "core/remainder/float_divisor.h"
#include "core/remainder/integer_divisor.h"

namespace jaxfix {

template <class V>
using Divisor = std::conditional_t<std::is_integral_v<V>, IntegerDivisor<V>, FloatDivisor<V>>;

// For lanes of doubles, some of them extreme. A remainder stays lifted until it is finished.
template <Division kDivision, class V, int kCount>
JAXFIX_INLINE void divide_extremes(const V (&x)[kCount], const FloatDivisor<V> (&y)[kCount],
                                   Divided<V> (&results)[kCount]) {
  LongReduction<V> reductions[kCount];
  JAXFIX_UNROLL
  for (int i = 0; i < kCount; ++i) reductions[i] = LongReduction<V>(x[i], abs(y[i].value()));
  decltype(reductions[0].is_unfinished()) unfinished;
  do {
    unfinished = decltype(unfinished){};
    JAXFIX_UNROLL
    for (LongReduction<V>& reduction : reductions) {
      reduction.step();
      unfinished |= reduction.is_unfinished();
    }
  } while (any(unfinished));
  JAXFIX_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const Lift<V>& lift = reductions[i].lift();
    const FloatDivisor<V> lifted(lift.up(y[i].value()));
    results[i] = lifted.template finish<kDivision>(lift.up(x[i]), reductions[i].lifted_rest());
    results[i].remainder = lift.down(results[i].remainder);
  }
}

// Several values go through the steps together, so that they overlap and share each branch. A step
// leaves a finished value finished.
template <Division kDivision, class V, class AnyDivisor, int kCount>
JAXFIX_INLINE void divide(const V (&x)[kCount], const AnyDivisor (&y)[kCount],
                          Divided<V> (&results)[kCount]) {
  if constexpr (std::is_integral_v<V>) {
    JAXFIX_UNROLL
    for (int i = 0; i < kCount; ++i) results[i] = y[i].template divide<kDivision>(x[i]);
  } else {
    using Reduced = typename AnyDivisor::Reduced;
    Reduced r[kCount];
    auto extreme = y[0].is_extreme(x[0]);
    JAXFIX_UNROLL
    for (int i = 0; i < kCount; ++i) {
      r[i] = convert<Element<Reduced>>(x[i]);
      extreme |= y[i].is_extreme(x[i]);
    }
    if (JAXFIX_RARELY(any(extreme))) {
      if constexpr (kLaneCount<V> == 1) {
        JAXFIX_UNROLL
        for (int i = 0; i < kCount; ++i) r[i] = y[i].reduce_slowly(r[i]);
      } else if constexpr (std::is_same_v<V, Reduced>) {  // No float is extreme as a double.
        return divide_extremes<kDivision>(x, y, results);
      }
    } else {
      JAXFIX_UNROLL
      for (int i = 0; i < kCount; ++i) r[i] = y[i].unless_small(x[i], r[i], Reduced{});
      decltype(y[0].is_unfinished(r[0])) unfinished;
      do {
        unfinished = decltype(unfinished){};
        JAXFIX_UNROLL
        for (int i = 0; i < kCount; ++i) unfinished |= y[i].is_unfinished(r[i] = y[i].step(r[i]));
      } while (any(unfinished));
    }
    JAXFIX_UNROLL
    for (int i = 0; i < kCount; ++i) {
      r[i] = y[i].unless_small(x[i], r[i], convert<Element<Reduced>>(x[i]));
      results[i] = y[i].template finish<kDivision>(x[i], convert<Element<V>>(r[i]));
    }
  }
}

}  // namespace jaxfix
