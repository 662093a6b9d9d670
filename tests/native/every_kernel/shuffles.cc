// The cases of randperm and randint.
#include "core/ops/randperm.h"
#include "tests/native/every_kernel/calls.h"
#include "tests/native/every_kernel/checker.h"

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
                               {3, int64_t{1} << 40, 300}};
constexpr Shape kIntegerDraws[] = {{1, 10, 99}, {3, INT32_MAX, 1001}, {3, INT64_MAX / 3, 5}};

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
          shape.rows * shape.draws,
          {"shuffle.prefix_block", "shuffle.prefix_grid"}};
}

void check_permute(Checker& checker, const Shape& shape, const KeyArrays& keys) {
  std::vector<uint32_t> words(shape.rows * shape.n);
  for (size_t i = 0; i < words.size(); ++i) words[i] = i * 2654435761u;
  const Array values(DType::kS32, words);
  checker.check(case_of("permute", shape, false), cpu::randperm, cuda::randperm,
                [&](Memory& memory) {
                  UniformCall call = uniform_call(memory, shape, keys, false);
                  call.workspace = memory.workspace(shape.rows, ShuffleLayout(shape.n).bytes);
                  call.values = static_cast<const uint32_t*>(memory.operand(values));
                  return call;
                });
}

}  // namespace

void check_shuffles(Checker& checker) {
  for (const bool wide : {false, true}) {
    for (const Shape& shape : kShuffles) {
      if (!wide && shape.n > INT32_MAX) continue;
      const KeyArrays keys(shape.rows, wide);
      checker.check(
          case_of("randperm", shape, wide), cpu::randperm, cuda::randperm, [&](Memory& memory) {
            UniformCall call = uniform_call(memory, shape, keys, wide);
            call.workspace =
                memory.workspace(shape.rows, randperm_workspace_bytes(shape.n, shape.draws));
            return call;
          });
      if (!wide && shape.draws == shape.n && shape.n > kLeaf) check_permute(checker, shape, keys);
    }
    for (const Shape& shape : kIntegerDraws) {
      if (!wide && shape.n > INT32_MAX) continue;
      const KeyArrays keys(shape.rows, wide);
      checker.check(case_of("randint", shape, wide), cpu::randint, cuda::randint,
                    [&](Memory& memory) { return uniform_call(memory, shape, keys, wide); });
    }
  }
}

}  // namespace jaxfix::testing
