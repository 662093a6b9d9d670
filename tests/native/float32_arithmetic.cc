// Runs on the CPU what a GPU with little float64 computes in float32, and compares it with what
// other devices compute.
#include <cstdio>
#include <random>

#include "core/remainder/remainder.h"
#include "core/special/in_pairs.h"
#include "tests/native/modes.h"

namespace {

using namespace jaxfix;
using namespace jaxfix::special;

constexpr uint64_t kStride = 8191;  // Between the bit patterns that are tried.

int failures = 0;

void expect_same(const char* name, float actual, float expected, float x, float y = 0) {
  if (to_bits(actual) == to_bits(expected) || (actual != actual && expected != expected)) return;
  if (++failures <= 20) printf("%s(%a, %a) is %a, not %a\n", name, x, y, actual, expected);
}

template <template <class> class Function, class T>
void check_value(const char* name, T x) {
  expect_same(name, widen(evaluate_in_pairs<Function>(x)), widen(evaluate<Function>(x)), widen(x));
}

template <template <class> class Function>
void check_function(const char* name) {
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += kStride) {
    const float x = bit_cast<float>(static_cast<uint32_t>(bits));
    check_value<Function>(name, x);
    if (!(x > 0)) continue;
    const float estimate = estimate_in_pairs<Function, false>(x);
    if (estimate == estimate) expect_same(name, estimate, evaluate<Function>(x), x);
  }
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    check_value<Function>(name, Float16{static_cast<uint16_t>(bits)});
    check_value<Function>(name, BFloat16{static_cast<uint16_t>(bits)});
  }

  constexpr int kSamples = 100003;
  int undecided = 0;
  for (int i = 0; i < kSamples; ++i) {
    undecided += std::isnan(estimate_in_pairs<Function, true>(40.0 * i / kSamples - 20));
  }
  if (undecided > kSamples / 400) {
    ++failures;
    printf("%s leaves %d of %d inputs to float64\n", name, undecided, kSamples);
  }
}

template <class Divisor>
Divided<float> divmod(float x, float y) {
  Divided<float> results[1];
  divide<Division::kDivmod>({x}, {Divisor(y)}, results);
  return results[0];
}

void check_division(float x, float y) {
  const auto actual = divmod<FloatDivisor<float, float>>(x, y);
  const auto expected = divmod<FloatDivisor<float>>(x, y);
  expect_same("remainder", actual.remainder, expected.remainder, x, y);
  expect_same("floor_divide", actual.quotient, expected.quotient, x, y);
}

void check_divisions() {
  std::mt19937 random(0);
  const auto nudged = [&](float x) {
    return bit_cast<float>(uint32_t(to_bits(x) + random() % 7 - 3));
  };
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += kStride) {
    const float any = bit_cast<float>(static_cast<uint32_t>(bits));
    // A step has least room for a divisor at either end of a binade, and a quotient near a tie.
    for (const float y : {any, nudged(bit_cast<float>(to_bits(any) >> 23 << 23))}) {
      check_division(bit_cast<float>(static_cast<uint32_t>(random())), y);
      const uint32_t halves = random();
      check_division(nudged(0.5f * (halves >> random() % 32) * y), y);
    }
  }
}

}  // namespace

bool jaxfix::testing::compare_float32_arithmetic(const Options&) {
  check_function<Digamma>("digamma");
  check_function<Trigamma>("trigamma");
  check_divisions();
  return failures == 0;
}
