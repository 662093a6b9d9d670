// Polygamma of one order from 2, for many arguments of up to 32 bits. It sums the terms of
// `scaled_zeta` with one division and no scaling, and keeps the result only if it must round alike.
#pragma once

#include "core/special/polygamma.h"

namespace jaxfix::special {

template <class T>
class OneOrder {
  using W = Working<T, double>;
  static_assert(W::kDirectTerms == 4);
  // Each inverse has about 12 roundings, which the highest power brings to 2^-42.7.
  static constexpr double kError = 0x1p-40;

 public:
  JAXFIX_INLINE explicit OneOrder(int order)
      : order_(order),
        sign_(order % 2 == 1 ? 1 : -1),
        inverse_order_(1.0 / order),
        least_(factorials()[order] * (1 - kError)),
        most_(factorials()[order] * (1 + kError)) {
    for (int j = 0; j < W::kTailTerms; ++j) tail_[j] = order_tables().tail[order][j];
  }

  // Where it sets `certain`, this equals polygamma(order, x).
  JAXFIX_INLINE T estimate(T narrow_x, bool& certain) const {
    certain = true;
    const float x = widen(narrow_x);
    const double size = abs(x) == kInfinity<float> ? 0x1p127f : abs(x);
    double a = size, sign = sign_, reflection = -0.0;
    if (x <= 0) {
      if (is_pole(double{x})) return narrow<T>(sign_ * kInfinity<float>);
      a += 1, sign = -1, reflection = sign_ * cot_derivative<T>(order_, -size);
    }
    const double sum = sign * sum_of_powers(a);
    const T one = round_once<T>(fma(sum, least_, reflection));
    const T other = round_once<T>(fma(sum, most_, reflection));
    certain = to_bits(widen(one)) == to_bits(widen(other));
    return one;
  }

 private:
  JAXFIX_INLINE double sum_of_powers(double a) const {
    const double b = a + 1, c = a + 2, d = a + 3, e = a + 4, ab = a * b, cd = c * d;
    const double over_all = rough_inverse(ab * cd * e), over_abcd = over_all * e;
    const double over_ab = over_abcd * cd, over_cd = over_abcd * ab;
    const double inverses[] = {over_ab * b, over_ab * a, over_cd * d, over_cd * c,
                               ab * cd * over_all};
    double powers[5];
    raise(inverses, order_, powers);
    double sum = powers[4] * zeta_tail<W::kTailTerms>(tail_, inverse_order_, inverses[4]);
    JAXFIX_UNROLL
    for (int k = 3; k >= 0; --k) sum = fma(powers[k], inverses[k], sum);
    return sum;
  }

  int order_;
  float sign_;
  double inverse_order_, least_, most_, tail_[W::kTailTerms];
};

}  // namespace jaxfix::special
