#include "core/ops/mean_weight.h"

#include "tests/native/calls.h"
#include "tests/native/checker.h"
#include "tests/native/rows.h"

namespace jaxfix::testing {
namespace {

void check_shape(const Checker& checker, const DrawShape& shape, DType dtype, bool log) {
  const int64_t rows = shape.distributions;
  const RowKinds kinds(dtype, shape.classes, log);
  const Array weights = kinds.batch(rows, 0);
  const Case which{text("mean_weight ", name_of(dtype), log ? " logits" : " weights",
                        " rows=", rows, " classes=", shape.classes),
                   weights.count(), RowKinds::name};
  checker.check(which, JAXFIX_EITHER(mean_weight), [&](Memory& memory) {
    return MeanWeightCall{
        {{dtype, log, rows, shape.classes, by_row(memory, weights, rows)}, {}, {}, {}, {}},
        shape.draws,
        memory.result("means", dtype == DType::kF64 ? dtype : DType::kF32, rows, 1),
        memory.workspace(rows, KeptLayout(shape.classes).bytes)};
  });
}

void usual(const Checker& checker) {
  for (const DType dtype : kFloats) {
    for (const DrawShape shape : {DrawShape{300, 5, 7}, {23, 4099, 1}, {1, (1 << 21) + 7, 999}}) {
      for (const bool log : {false, true}) check_shape(checker, shape, dtype, log);
    }
  }
}

void at_limits(const Checker& checker) {
  for (const DrawShape& shape : edge_shapes(kEdgeRows))
    check_shape(checker, shape, DType::kF32, true);
}

const Cases cases(usual, at_limits);

}  // namespace
}  // namespace jaxfix::testing
