// The cases of multinomial_counts.
#include "core/ops/multinomial_counts.h"
#include "tests/native/calls.h"
#include "tests/native/checker.h"
#include "tests/native/rows.h"

namespace jaxfix::testing {
namespace {

// Rows and classes: blocks with one tree and with many, and one to three tiers.
constexpr DrawShape kShapes[] = {{300, 1},    {23, 2},           {70001, 4}, {3001, 33},
                                 {23, 1000},  {300, 2048},       {23, 2049}, {23, 20001},
                                 {3, 100001}, {1, (1 << 20) + 1}};

// Every method of drawing a binomial, and some totals that are bad in some dtypes.
constexpr double kTotals[] = {1e6, 100, 0, 5000, 1, 2e9, 64, -1, 0x1p53, 2.5, 3e12, 700, 40};

Array totals(DType dtype, int64_t rows) {
  return {dtype, rows, [=](void* out) {
            dispatch_real(dtype, [&](auto element) {
              using T = decltype(element);
              for (int64_t row = 0; row < rows; ++row) {
                const double n = kTotals[row % std::size(kTotals)];
                static_cast<T*>(out)[row] = narrow<T>(dtype == DType::kS32 ? min(n, 2e9) : n);
              }
            });
          }};
}

void check_shape(const Checker& checker, const DrawShape& shape, DType dtype, int turn) {
  constexpr DType kTotalDTypes[] = {DType::kS32, DType::kS64, DType::kF32, DType::kF64};
  const int64_t rows = shape.distributions;
  const int first_kind = dtype == DType::kF32 ? 0 : turn;
  const bool wide = turn % 3 != 0;
  const RowKinds kinds(dtype, shape.classes, false);
  const Array weights = kinds.batch(rows, first_kind), n = totals(kTotalDTypes[turn % 4], rows);
  const KeyArrays keys(rows, turn);
  const Case which{text("counts ", name_of(dtype), " rows=", rows, " classes=", shape.classes,
                        " n=", name_of(n.dtype()), wide ? " wide" : ""),
                   weights.count(), [=](int64_t row) { return RowKinds::name(first_kind + row); }};
  checker.check(which, JAXFIX_EITHER(multinomial_counts), [&](Memory& memory) {
    return CountsCall{{dtype, false, rows, shape.classes, by_row(memory, weights, rows)},
                      n.dtype(),
                      by_row(memory, n, rows),
                      wide ? int64_t{1} << 53 : INT32_MAX,
                      keys.in(memory),
                      indices(memory, rows, shape.classes, wide),
                      static_cast<Fault*>(memory.result("faults", DType::kU8, rows, 1)),
                      memory.workspace(rows, Tiers(shape.classes).bytes)};
  });
}

void usual(const Checker& checker) {
  int turn = 0;
  for (const DType dtype : kFloats) {
    for (const DrawShape& shape : kShapes) check_shape(checker, shape, dtype, ++turn);
    ++turn;
  }
}

void at_limits(const Checker& checker) {
  int turn = 0;
  for (const DrawShape& shape : edge_shapes({1, 3, 50, 133, 264, 265, 5000, 1 << 20})) {
    check_shape(checker, shape, DType::kF32, ++turn);
  }
}

const Cases cases(usual, at_limits);

}  // namespace
}  // namespace jaxfix::testing
