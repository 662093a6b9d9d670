// The cases of the remainder family and of the special functions.
#include <cmath>

#include "core/ops/polygamma.h"
#include "core/ops/remainder.h"
#include "tests/native/calls.h"
#include "tests/native/checker.h"

namespace jaxfix::testing {
namespace {

// Ordinary numbers, with random bits and whole numbers in about one place of `rarity` each.
Array numbers(DType dtype, int64_t count, int rarity, uint64_t seed) {
  const auto fill = [=](auto element, void* out) {
    using T = decltype(element);
    Random random(seed);
    for (T* item = static_cast<T*>(out); item < static_cast<T*>(out) + count; ++item) {
      const int64_t kind = random.below(rarity);
      const uint64_t bits = random.bits();
      const double x = 8 * random.normal();
      if (kind == 0) {
        memcpy(item, &bits, sizeof(T));
      } else if constexpr (kIsFloat<T>) {
        *item = narrow<T>(kind == 1 ? std::rint(x) : x);
      } else {
        *item = static_cast<T>(static_cast<int64_t>(x));
      }
    }
  };
  return {dtype, count,
          [=](void* out) { dispatch_real(dtype, [&](auto element) { fill(element, out); }); }};
}

struct Broadcast {
  int64_t count, divisors, repeats;
  int skew;
};

const std::vector<Broadcast> kBroadcasts = {
    {4099, 4099, 1, 0}, {4099, 1, 1, 0},   {683, 683, 1, 1},     {683, 1, 1, 1},  {2049, 3, 1, 0},
    {2048, 32, 1, 0},   {2048, 64, 32, 0}, {40001, 40001, 1, 0}, {40003, 1, 1, 0}};

void check_division(const Checker& checker, const char* name, Division division, DType dtype,
                    const std::vector<Broadcast>& shapes = kBroadcasts) {
  for (const Broadcast& shape : shapes) {
    const Array x = numbers(dtype, shape.count, 3, 1);
    const Array y = numbers(dtype, shape.divisors, 3, shape.count + static_cast<int>(division));
    const Case which{text("remainder ", name, " ", name_of(dtype), " count=", shape.count,
                          " divisors=", shape.divisors, " skew=", shape.skew),
                     shape.count};
    checker.check(which, JAXFIX_EITHER(remainder), [&](Memory& memory) {
      const auto result = [&](const char* result_name, bool wanted) {
        return wanted ? memory.result(result_name, dtype, shape.count, 1, shape.skew) : nullptr;
      };
      return RemainderCall{
          division,
          dtype,
          shape.count,
          {memory.operand(x, shape.skew), row_map(shape.count, shape.count)},
          {memory.operand(y, shape.skew), row_map(shape.count, shape.divisors, 1, shape.repeats)},
          result("quotient", wants_quotient(division)),
          result("remainder", wants_remainder(division))};
    });
  }
}

void check_unary(const Checker& checker, DType dtype, int64_t count, int skew) {
  const Array x = numbers(dtype, count, count > 10000 ? 1000 : 5, count);
  const auto case_of = [&](const char* op) {
    return Case{text(op, " ", name_of(dtype), " count=", count, " skew=", skew), count};
  };
  const auto make_call = [&](Memory& memory) {
    return UnaryCall{dtype, count, memory.operand(x, skew),
                     memory.result("values", dtype, count, 1, skew)};
  };
  checker.check(case_of("digamma"), JAXFIX_EITHER(digamma), make_call);
  checker.check(case_of("trigamma"), JAXFIX_EITHER(trigamma), make_call);
}

void check_polygamma(const Checker& checker, DType dtype, int64_t count) {
  const Array x = numbers(dtype, count, 5, 2);
  const Array orders(DType::kS32, std::vector<int32_t>{0, 1, 2, 3, 7, 29, 100, 101, -1, 4, 12});
  checker.check({text("polygamma ", name_of(dtype), " count=", count), count},
                JAXFIX_EITHER(polygamma), [&](Memory& memory) {
                  return PolygammaCall{dtype,
                                       count,
                                       {memory.operand(orders), row_map(count, orders.count())},
                                       by_row(memory, x, count),
                                       memory.result("values", dtype, count, 1)};
                });
  for (const int32_t order : {1, 2, 7, 100, 101}) {
    const Array one(DType::kS32, std::vector<int32_t>{order});
    checker.check({text("polygamma ", name_of(dtype), " count=", count, " order=", order), count},
                  JAXFIX_EITHER(polygamma), [&](Memory& memory) {
                    return PolygammaCall{dtype,
                                         count,
                                         {memory.operand(one), row_map(count, 1)},
                                         by_row(memory, x, count),
                                         memory.result("values", dtype, count, 1)};
                  });
  }
}

void check_divisions(const Checker& checker, DType dtype) {
  check_division(checker, "mod", Division::kRemainder, dtype);
  check_division(checker, "fmod", Division::kFmod, dtype);
  check_division(checker, "floor_divide", Division::kFloorDivide, dtype);
  check_division(checker, "divmod", Division::kDivmod, dtype);
}

void usual(const Checker& checker) {
  for (const DType dtype : kIntegers) check_divisions(checker, dtype);
  check_polygamma(checker, DType::kF32, 33011);
  // Threads must meet a 16-bit function's first use, which builds its table.
  check_unary(checker, DType::kBF16, 70001, 0);
  for (const DType dtype : kFloats) {
    check_divisions(checker, dtype);
    check_division(checker, "trunc_divide", Division::kTruncDivide, dtype);
    for (const int64_t count : {1, 9, 999, (1 << 18) + 3}) check_unary(checker, dtype, count, 0);
    check_unary(checker, dtype, 999, 1);
    check_polygamma(checker, dtype, 1001);
  }
}

void at_limits(const Checker& checker) {
  std::vector<int64_t> counts = edge_sizes();
  counts.push_back(int64_t{1} << 34);
  for (const int64_t count : counts) {
    const std::vector<Broadcast> shapes = {{count, count, 1, 0}, {count, 1, 1, 0}};
    check_division(checker, "divmod", Division::kDivmod, DType::kS8, shapes);
    for (const DType dtype : kFloats) {
      check_division(checker, "divmod", Division::kDivmod, dtype, shapes);
      check_unary(checker, dtype, count, 0);
      check_polygamma(checker, dtype, count);
    }
  }
}

const Cases cases(usual, at_limits);

}  // namespace
}  // namespace jaxfix::testing
