// The cases of randperm and randint.
#include "core/ops/randperm.h"
#include "tests/native/calls.h"
#include "tests/native/checker.h"

namespace jaxfix::testing {
namespace {

struct Shape {
  int64_t rows, n, draws;
};

constexpr int64_t kTwoLevels = (1 << 20) + 1;
constexpr Shape kShuffles[] = {{3, 1, 1},
                               {700, 5, 5},
                               {300, 1000, 1000},
                               {3, 4096, 4096},
                               {3, 9001, 9001},
                               {1, 70001, 70001},
                               {1, kTwoLevels, kTwoLevels},
                               {300, 999, 7},
                               {3, 2049, 2048},
                               {3, 1000000, 2049},
                               {3, 9001, 9000},
                               {3, int64_t{1} << 40, 300},
                               {8001, 9, 9},
                               {3, 600001, 20001}};
constexpr Shape kIntegerDraws[] = {
    {1, 10, 99}, {3, INT32_MAX, 1001}, {3, INT64_MAX / 3, 5}, {3, 999, 40001}};

UniformCall uniform_call(Memory& memory, const Shape& shape, const KeyArrays& keys, bool wide) {
  UniformCall call{};
  call.rows = shape.rows;
  call.n = shape.n;
  call.draws = shape.draws;
  call.keys = keys.in(memory);
  call.out = indices(memory, shape.rows, shape.draws, wide);
  return call;
}

Case case_of(const char* op, const Shape& shape, bool wide) {
  return {text(op, wide ? " int64" : " int32", " rows=", shape.rows, " n=", shape.n,
               " draws=", shape.draws),
          shape.rows * shape.draws};
}

void check_permute(const Checker& checker, const Shape& shape, const KeyArrays& keys) {
  const Array values(DType::kS32, shape.rows * shape.n, [&](void* out) {
    for (int64_t i = 0; i < shape.rows * shape.n; ++i)
      static_cast<uint32_t*>(out)[i] = i * 2654435761u;
  });
  checker.check(case_of("permute", shape, false), JAXFIX_EITHER(randperm), [&](Memory& memory) {
    UniformCall call = uniform_call(memory, shape, keys, false);
    call.workspace = memory.workspace(shape.rows, ShuffleLayout(shape.n).bytes);
    call.values = static_cast<const uint32_t*>(memory.operand(values));
    return call;
  });
}

void check_shuffle(const Checker& checker, const Shape& shape, bool wide) {
  if (!wide && shape.n > INT32_MAX) return;
  const KeyArrays keys(shape.rows, wide);
  checker.check(case_of("randperm", shape, wide), JAXFIX_EITHER(randperm), [&](Memory& memory) {
    UniformCall call = uniform_call(memory, shape, keys, wide);
    call.workspace = memory.workspace(shape.rows, randperm_workspace_bytes(shape.n, shape.draws));
    return call;
  });
  if (!wide && shape.draws == shape.n && shape.n > kLeaf) check_permute(checker, shape, keys);
}

void check_integer_draws(const Checker& checker, const Shape& shape, bool wide) {
  if (!wide && shape.n > INT32_MAX) return;
  const KeyArrays keys(shape.rows, wide);
  checker.check(case_of("randint", shape, wide), JAXFIX_EITHER(randint),
                [&](Memory& memory) { return uniform_call(memory, shape, keys, wide); });
}

void usual(const Checker& checker) {
  for (const bool wide : {false, true}) {
    for (const Shape& shape : kShuffles) check_shuffle(checker, shape, wide);
    for (const Shape& shape : kIntegerDraws) check_integer_draws(checker, shape, wide);
  }
}

void at_limits(const Checker& checker) {
  for (const DrawShape& shape : edge_shapes(kEdgeRows, kEdgeDraws, /*distinct=*/true)) {
    check_shuffle(checker, {shape.distributions, shape.classes, shape.draws}, false);
    check_integer_draws(checker, {shape.distributions, int64_t{1} << 62, shape.draws}, true);
  }
}

const Cases cases(usual, at_limits);

}  // namespace
}  // namespace jaxfix::testing
